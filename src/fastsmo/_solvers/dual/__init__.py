"""Kernel models: `driver` is the entry; `ascent` steers SMO, its float64 check, and rescues."""
