"""Look for fits that are quietly wrong, on seeded awkward problems.

`problems` turns a seed into a problem. `referee` judges a fitted model from its attributes: kernel
models by the KKT conditions (`kkt`) on values with proven error bounds (`exact`), and linear ones
by looking for a lower objective (`primal`). `runner` fits each problem in a process of its own.
"""
