"""Linear models. `driver.solve` tries methods in turn until `certificate` proves the gap.

    few, wide rows      -> the same problems on the factor of their Gram matrix
    L2 penalty          -> `descent` (wide or well scaled) -> `newton` (tall) -> `interior`
    L1 penalty          -> `l1`, proximal Newton steps                        -> `interior`
    Crammer and Singer  -> `crammer_singer`: descent, then Newton's method    -> `interior`

Each method takes a matrix, a batch of `problem.Problems` on its rows, and a start, and returns
weights and dual variables. It is trusted with nothing else.
"""
