"""Kernel functions, and the kernel matrix of a training set.

    functions   one class per kernel: its formula, its default gamma, and a bound on its rounding
    matrix      `KernelMatrix`, which all the problems on one training set share
    values      the solvers' interface: blocks of K, and products with it; implemented by
    tiles         which computes values from rows, and
    stored        which looks them up
    cache       the rows of one problem's part of K, kept where that pays
    exact       the same sums in extended precision

A new kernel needs a class in `functions`, and a product or a link in `_simd` unless it has them.
"""
