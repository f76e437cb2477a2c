"""Looking at fitted models: the margin report and the plots.

`models` finds the estimator inside a pipeline or a search. `report` measures it on some rows: a
classifier as one `Margin` per binary problem (`kernel_margins`, `linear_margins`), and a regressor
or OneClassSVM as one `Region` (`regions`). The displays draw those figures; `view` picks the
features to draw in, and `search_results` reads a search's scores.
"""
