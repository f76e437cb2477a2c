"""PathSearchCV."""

import inspect
import time
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.parallel import Parallel, delayed

from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import Versioned, public
from fastsmo._estimators.callbacks import has_callbacks, with_callbacks
from fastsmo._estimators.inputs import count_rows
from fastsmo._estimators.row_view import RowView
from fastsmo._estimators.shared_kernel import SharedKernel
from fastsmo._parallel.lending import team_for
from fastsmo._search import grids, results, sharing
from fastsmo._search.fold import Outcome, Split, Trials, as_split
from fastsmo._search.on_dask import gather_companions
from fastsmo._search.progress import Progress
from fastsmo._search.scores import Rows, Scoring
from fastsmo._types import Data

RULES = {
    "n_jobs": rules.N_JOBS,
    "refit": rules.either(
        rules.BOOLEAN, rules.instance("a str", str), rules.Rule("a callable", callable)
    ),
    "verbose": rules.VERBOSE,
    "error_score": rules.either(rules.one_of("raise"), rules.instance("a number", int, float)),
    "return_train_score": rules.BOOLEAN,
}


@public
class PathSearchCV(Versioned, GridSearchCV):
    """GridSearchCV that shares work between the candidates and folds of a fastsmo estimator.

    Within a fold the preprocessing is fitted once, on that fold's training rows, and each value
    of C starts from the solution for the one below. Without preprocessing, the folds share one
    kernel matrix. Scores equal GridSearchCV's up to the solvers' tolerance. A best value on the
    edge of the grid gives a warning.

    Parameters
    ----------
    estimator : estimator
        Work is shared for a fastsmo estimator, also at the end of a Pipeline, and inside
        CalibratedClassifierCV, TransformedTargetRegressor and fastsmo's wrappers.
    param_grid : dict or list of dicts, default=None
        As in GridSearchCV. None searches powers of ten of C (or of `nu` or `alpha`), on the scale
        of y for a regressor, and for 'rbf', 'laplacian' and 'chi2' of gamma around 'scale'.
    scoring : str, callable, list or dict, default=None
    n_jobs : int, default=None
        The threads for all the fits together; None means every core. A `joblib.parallel_config`
        may name another backend. Without a fastsmo estimator, it is as in GridSearchCV.
    refit : bool, str or callable, default=True
    cv : int, splitter or iterable, default=None
    verbose : int, default=0
        Whether to show a progress bar.
    pre_dispatch : int or str, default='2*n_jobs'
    error_score : 'raise' or float, default=nan
    return_train_score : bool, default=False

    Attributes
    ----------
    cv_results_ : dict of arrays
    best_estimator_ : estimator
    best_params_ : dict
    best_score_ : float
    best_index_ : int
    scorer_ : callable or dict
    n_splits_ : int
    refit_time_ : float
    multimetric_ : bool

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastsmo import SVC, PathSearchCV
    >>> search = PathSearchCV(SVC(kernel="linear"), {"C": [0.001, 1, 1000]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'C': 1}
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )

    @with_callbacks
    def fit(self, X: Data, y: Data = None, **params: Any) -> Self:
        """Score every candidate on every fold, then refit the best on all the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), default=None
        **params : dict
            `groups` for the splitter, and parameters of the estimator's `fit`, such as
            `sample_weight`; they are routed as in GridSearchCV.

        Returns
        -------
        self : object
        """
        rules.check(type(self).__name__, vars(self), RULES)
        scorers = self._scorers()
        if isinstance(scorers, dict):
            self._check_refit(list(scorers))
        y, params = gather_companions(type(self).__name__, X, y, params, picks_rows=True)
        X, y = indexable(X, y)
        fit_params, split_params, score_params = self._route(params, scorers)
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        parts = enumerate(cv.split(X, y, **split_params))
        splits = [as_split(number, y, part, count_rows(X)) for number, part in parts]
        grid = self.param_grid
        if grid is None:
            grid = grids.default_grid(self.estimator, Rows(X, y, fit_params))
        candidates = list(ParameterGrid(grid))
        if not (candidates and splits):
            raise ValueError("No fits were performed: the grid or the splitter is empty.")

        plans, n_fits = grids.make_plans(self.estimator, candidates), len(candidates) * len(splits)
        context = None
        if has_callbacks(self):
            context = self._init_callback_context(max_subtasks=n_fits)
            context.call_on_fit_task_begin(estimator=self, X=X, y=y)
        progress = Progress(type(self).__name__ if self.verbose else None, n_fits, self, context)
        scoring = Scoring.of(
            self.estimator, self.scoring, scorers, self.error_score, self.return_train_score
        )
        trials = Trials(X, fit_params, score_params, scoring, progress.advance)
        self._run(trials, plans, splits)
        table = [[trials.outcomes[i, s.number] for s in splits] for i in range(len(candidates))]

        results.report_failures(table, self.error_score)
        metrics = results.metric_names(table)
        self.cv_results_ = results.tabulate(
            candidates, table, self.error_score, self.return_train_score
        )
        self.scorer_, self.n_splits_, self.multimetric_ = scorers, len(splits), bool(metrics)
        if self.refit or not metrics:
            self._choose(metrics)
            best = next(c for p in plans for c in p.candidates if c.number == self.best_index_)
            model, prefix = sharing.find_model(best.estimator)
            if model is not None:
                grids.warn_if_on_edge(candidates, self.best_params_, prefix)
        if self.refit:
            self._refit(Rows(X, y, fit_params), trials.only_kernel)
        if context:
            context.call_on_fit_task_end(estimator=self, X=X, y=y)
        return self

    def _scorers(self) -> Any:
        scoring = self.scoring
        if isinstance(scoring, list | tuple | set):
            scoring = {name: name for name in scoring}
        if isinstance(scoring, dict):
            return {name: check_scoring(self.estimator, one) for name, one in scoring.items()}
        return check_scoring(self.estimator, scoring)

    def _route(self, params: dict[str, Any], scorers: Any) -> tuple[dict[str, Any], ...]:
        """Divide `params` among the estimator, the splitter and the scorer."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            return routed.estimator.fit, routed.splitter.split, routed.scorer.score
        fit_params = {name: value for name, value in params.items() if name != "groups"}
        weights = params.get("sample_weight")
        each = scorers.values() if isinstance(scorers, dict) else [scorers]
        weighted = weights is not None and any(map(_takes_weights, each))
        return (
            fit_params,
            {"groups": params.get("groups")},
            {"sample_weight": weights} if weighted else {},
        )

    def _run(self, trials: Trials, plans: list[grids.Plan], splits: Sequence[Split]) -> None:
        backend = sharing.other_backend()
        # Other libraries' estimators may hold the interpreter, or be unsafe on threads.
        is_ours = all(sharing.find_model(plan.first.estimator)[0] is not None for plan in plans)
        if is_ours and backend is None:
            with sharing.threads(self.n_jobs) as team:
                trials.run(plans, splits, team)
            return
        is_lazy = backend is None or backend.supports_return_generator
        parallel = Parallel(
            self.n_jobs,
            pre_dispatch=self.pre_dispatch,
            return_as="generator" if is_lazy else "list",
        )
        common = trials.X, trials.fit_params, trials.score_params, trials.scoring
        for outcomes in parallel(
            delayed(_run_in_worker)(*common, plan, split.y, split._replace(y=None))
            for plan in plans
            for split in splits
        ):
            trials.outcomes.update(outcomes)
            trials.on_done(len(outcomes))

    def _check_refit(self, metrics: list[str]) -> None:
        if self.refit and not callable(self.refit) and self.refit not in metrics:
            raise ValueError(
                f"For multi-metric scoring, the parameter refit must be one of {metrics}, a "
                f"callable, or False. Got {self.refit!r}."
            )

    def _choose(self, metrics: list[str] | None) -> None:
        if callable(self.refit):
            index = self.refit(self.cv_results_)
            if not isinstance(index, Integral):
                raise TypeError("best_index_ returned is not an integer")
            if not 0 <= int(index) < len(self.cv_results_["params"]):
                raise IndexError("best_index_ index out of range")
        else:
            if metrics:
                self._check_refit(metrics)
            metric = self.refit if metrics else "score"
            index = self.cv_results_[f"rank_test_{metric}"].argmin()
            self.best_score_ = self.cv_results_[f"mean_test_{metric}"][index]
        self.best_index_, self.best_params_ = index, self.cv_results_["params"][index]

    def _refit(self, rows: Rows, kernel: SharedKernel | None) -> None:
        started = time.perf_counter()
        best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        if kernel is None:
            best.fit(*rows[: 1 if rows.y is None else 2], **rows.params)
        else:
            with sharing.in_this_thread(best):
                best.fit(RowView(rows.X, kernel=kernel), rows.y, **rows.params)
        self.best_estimator_ = best
        self.refit_time_ = time.perf_counter() - started
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


def _run_in_worker(
    X: Data,
    fit_params: dict[str, Any],
    score_params: dict[str, Any],
    scoring: Scoring,
    plan: grids.Plan,
    y: Data,  # apart from the split, so that Dask sends it once
    split: Split,
) -> dict[tuple[int, int], Outcome]:
    trials = Trials(X, fit_params, score_params, scoring)
    with team_for(None) as team:
        trials.run([plan], [split._replace(y=y)], team)
    return trials.outcomes


def _takes_weights(scorer: Any) -> bool:
    # scikit-learn's scorers take any keyword, and only they know what their metric accepts.
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in inspect.signature(scorer).parameters
