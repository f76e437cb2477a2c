"""Threads, interruption and working memory for the solvers."""
