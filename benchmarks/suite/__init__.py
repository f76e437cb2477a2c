"""The asv benchmarks (`bench_*.py`), and the definitions that they share with the scripts.

asv imports every module here under a package name of its own, so imports are relative.
"""
