"""Solvers of the boxed dual. They know matrices and bounds, and nothing of estimators."""
