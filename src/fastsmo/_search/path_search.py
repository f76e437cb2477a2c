"""PathSearchCV."""

import inspect
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from numbers import Integral
from typing import Any, Self

import joblib
import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, clone, is_classifier
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.parallel import Parallel, delayed

from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import Versioned, public
from fastsmo._estimators.callbacks import has_callbacks, with_callbacks
from fastsmo._estimators.kernel_data import scale_gamma
from fastsmo._estimators.progress import Bar
from fastsmo._parallel.threads import one_blas_thread, thread_count
from fastsmo._search import grids, results
from fastsmo._search.fold import Outcome, Rules, plain_accuracy, preprocessed, run_fold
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
BUILT_IN_SCORER = type(get_scorer("accuracy"))
SMALL = 50_000  # values in X, below which fits are too short to gain from threads


@public
class PathSearchCV(Versioned, GridSearchCV):
    """GridSearchCV for fastsmo estimators, which shares work between the candidates.

    Within a fold the preprocessing is fitted once, on that fold's training rows, and each value
    of C starts from the solution for the one below. Scores equal GridSearchCV's up to the
    solvers' tolerance. A best value on the edge of the grid gives a warning.

    Parameters
    ----------
    estimator : fastsmo estimator, or a Pipeline that ends in one
    param_grid : dict or list of dicts, default=None
        As in GridSearchCV. None searches powers of ten of C (or of `nu` or `alpha`), and for
        the RBF kernel of gamma around its 'scale' value.
    scoring : str, callable, list or dict, default=None
    n_jobs : int, default=None
        How many folds run at once; None means every core. They run on threads, unless a
        `joblib.parallel_config` names another backend.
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
        model, prefix = grids.find_model(self.estimator)
        scorers = self._scorers()
        if isinstance(scorers, dict):
            self._check_refit(list(scorers))
        X, y = indexable(X, y)
        fit_params, split_params, score_params = self._route(params, scorers)
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(cv.split(X, y, **split_params))
        grid = self.param_grid
        if grid is None:
            gamma = None
            if getattr(model, "kernel", None) == "rbf":
                gamma = scale_gamma(preprocessed(clone(self.estimator), X, y, fit_params).X)
            grid = grids.default_grid(model, prefix, gamma)
        candidates = list(ParameterGrid(grid))
        if not (candidates and splits):
            raise ValueError("No fits were performed: the grid or the splitter is empty.")

        plans = grids.make_plans(candidates, model, prefix)
        tasks = [(plan, split) for plan in plans for split in range(len(splits))]
        context = None
        if has_callbacks(self):
            context = self._init_callback_context(max_subtasks=len(tasks))
            context.call_on_fit_task_begin(estimator=self, X=X, y=y)
        bar = Bar(type(self).__name__) if self.verbose else None
        table = [[Outcome(None)] * len(splits) for _ in candidates]
        cancel = threading.Event()
        with ExitStack() as stack:
            stack.enter_context(one_blas_thread())
            stack.callback(cancel.set)
            found = self._run(tasks, splits, X, y, fit_params, score_params, scorers, cancel)
            for done, (outcomes, (_, split)) in enumerate(zip(found, tasks, strict=True), 1):
                for index, outcome in outcomes.items():
                    table[index][split] = outcome
                if context:
                    task = context.subcontext(task_name="fold")
                    task.call_on_fit_task_begin(estimator=self)
                    task.call_on_fit_task_end(estimator=self)
                if bar:
                    detail = f"{len(candidates)} candidates, {done}/{len(tasks)} folds"
                    bar.draw(done / len(tasks), detail, last=done == len(tasks))

        results.report_failures(table, self.error_score)
        metrics = results.metric_names(table)
        self.cv_results_ = results.tabulate(
            candidates, table, self.error_score, self.return_train_score
        )
        self.scorer_, self.n_splits_, self.multimetric_ = scorers, len(splits), bool(metrics)
        if self.refit or not metrics:
            self._choose(metrics)
            grids.warn_if_on_edge(candidates, self.best_params_, prefix)
        if self.refit:
            self._refit(X, y, fit_params)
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

    def _run(
        self,
        tasks: list[tuple[grids.Plan, int]],
        splits: list[Any],
        X: Data,
        y: Data,
        fit_params: dict[str, Any],
        score_params: dict[str, Any],
        scorers: Any,
        cancel: threading.Event,
    ) -> Iterator[dict[int, Outcome]]:
        several = isinstance(scorers, dict)
        opaque = self.scoring is not None and not all(
            isinstance(scorer, BUILT_IN_SCORER)
            for scorer in (scorers.values() if several else [scorers])
        )
        scorer = scorers
        if several:
            scorer = check_scoring(self.estimator, scorers, raise_exc=self.error_score == "raise")
        own_score = getattr(type(grids.find_model(self.estimator)[0]), "score", None)
        if self.scoring in (None, "accuracy") and own_score is ClassifierMixin.score:
            scorer = scorer if score_params else plain_accuracy
        cores, n_jobs, cancelled = thread_count(self.n_jobs), self.n_jobs, None
        if getattr(joblib.parallel.get_active_backend(prefer="threads")[0], "uses_threads", False):
            n_jobs = min(cores, len(tasks)) if np.prod(getattr(X, "shape", SMALL)) >= SMALL else 1
            cancelled = cancel
        shared = Rules(
            scorer, opaque, self.error_score, self.return_train_score, os.getpid(), cancelled
        )
        # Tasks of the last, partial wave may use the cores that the others leave.
        wave = n_jobs if n_jobs and n_jobs > 0 else cores
        last_wave = len(tasks) % wave
        parallel = Parallel(
            n_jobs, prefer="threads", pre_dispatch=self.pre_dispatch, return_as="generator"
        )
        return parallel(
            delayed(run_fold)(
                self.estimator,
                plan,
                X,
                y,
                splits[split],
                fit_params,
                score_params,
                shared,
                max(1, cores // (last_wave if len(tasks) - place <= last_wave else wave)),
            )
            for place, (plan, split) in enumerate(tasks)
        )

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

    def _refit(self, X: Data, y: Data, fit_params: dict[str, Any]) -> None:
        started = time.perf_counter()
        best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        self.best_estimator_ = best.fit(X, y, **fit_params)
        self.refit_time_ = time.perf_counter() - started
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


def _takes_weights(scorer: Any) -> bool:
    # scikit-learn's scorers take any keyword, and only they know what their metric accepts.
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in inspect.signature(scorer).parameters
