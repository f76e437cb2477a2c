"""Stochastic subgradient descent on the hinge loss.

For each class against the rest, with signs y and costs c, over the n rows that have a cost:

    minimise  P(w, b) = alpha |w|^2 / 2 + sum_i c_i max(0, 1 - y_i (w.x_i + b)) / n

`stochastic` makes one pass over a batch, which is all that a stream needs; `subgradient` is its
compiled loop. `passes` repeats that over rows in memory, and bounds the distance to the optimum.
"""
