"""The innermost loops, written once and compiled per instruction set and precision.

`loops.pyx` gathers the `.pxi` files into one function table (`table.pxd`). Meson builds
it for each level in float32 and float64, and `dispatch` picks a level at import.
"""
