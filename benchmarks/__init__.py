"""Benchmarks: the asv suite in `suite`, and scripts that time fastsmo beside its peers."""
