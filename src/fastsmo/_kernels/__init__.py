"""Kernel functions, and the kernel matrix of a training set."""
