"""Many fits on the same rows: searches, permutation tests, and one model for each label or output.

All of them fit ordinary estimators to a `RowView` in place of X, as tasks of one team. The view
brings the validated rows, their kernel matrix, and the state that the last value of C ended in.
Work is shared only where it is provably the same; any other estimator gets X itself.

    sharing        which estimators may be given a view, and what their fits cost
    wrappers       OneVsRestClassifier and MultiOutputRegressor
    outputs        their fits and predictions
    grids          the candidates of a search, grouped by what they share
    fold           fits and scores candidates on splits
    preprocessing  a pipeline's steps before the last
    scores         what a scorer may be given
    path_search    PathSearchCV
    results        its `cv_results_`
    permutations   permutation_test_score
    progress       the bar, and callbacks
"""
