"""Dask arrays and frames as input. Imported only when one turns up; Dask does all the scheduling.

`blocks` cuts X and its companions into blocks whose rows correspond, or refuses to.
`training_set` checks those, adds up what a fit must know beforehand, and runs functions on them.
`linear` builds Newton's sums from such functions, which are in `linear_tasks`.
`kernel_models` fits the kernel models, as `kernel_problems` on a `kernel_set`, in `kernel_rounds`:
the client's part of those is in `kernel_ascent`, and a block's in `kernel_tasks`.
`prediction` applies a fitted model block by block.

Nothing here knows scikit-learn's conventions: the estimators pass in their own `Readers`.
"""
