"""Dask arrays and frames as input. Imported only when one turns up; Dask does all the scheduling.

`blocks` cuts X and its companions into blocks whose rows correspond, or refuses to.
`training_set` checks those, adds up what a fit must know beforehand, and runs functions on them.
`linear` builds Newton's sums from such functions, which are in `linear_tasks`.
`prediction` applies a fitted model block by block.

Nothing here knows scikit-learn's conventions: the estimators pass in their own `Readers`.
"""
