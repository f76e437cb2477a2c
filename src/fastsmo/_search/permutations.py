"""permutation_test_score."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import sklearn.model_selection
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.utils import check_random_state, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import public
from fastsmo._estimators.inputs import count_rows
from fastsmo._search import grids, sharing
from fastsmo._search.fold import Split, Trials, as_split, take
from fastsmo._search.on_dask import gather_companions
from fastsmo._search.progress import Progress
from fastsmo._search.scores import Scoring
from fastsmo._types import Data, Floats, Ints

RULES = {
    "n_permutations": rules.integer(1),
    "n_jobs": rules.N_JOBS,
    "random_state": rules.RANDOM_STATE,
    "verbose": rules.VERBOSE,
    "scoring": rules.either(
        rules.NONE, rules.instance("a str", str), rules.Rule("a callable", callable)
    ),
    "params": rules.either(rules.NONE, rules.instance("a dict", dict)),
}
BATCH_INDICES = 1 << 22  # of the splits that are held at a time


@public
def permutation_test_score(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    groups: Data = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: int = 0,
    scoring: Any = None,
    params: dict[str, Any] | None = None,
) -> tuple[float, Floats, float]:
    """Compare a cross-validated score with those for shuffled targets, on one kernel matrix.

    For the same `random_state`, the permutations are those of scikit-learn's function, which this
    one calls if the estimator is not fastsmo's.

    Parameters
    ----------
    estimator : estimator
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
    groups : array-like of shape (n_samples,), default=None
        Targets are shuffled only within a group. The splitter gets the groups too.
    cv : int, splitter or iterable, default=None
    n_permutations : int, default=100
    n_jobs : int, default=None
        The threads for all the fits together; None means every core.
    random_state : int, RandomState or None, default=0
    verbose : int, default=0
        Whether to show a progress bar.
    scoring : str or callable, default=None
    params : dict, default=None
        For the estimator's `fit`; with metadata routing, also for the splitter and the scorer.

    Returns
    -------
    score : float
        For the true targets.
    permutation_scores : ndarray of shape (n_permutations,)
    pvalue : float
        The share of all those scores, the true one included, that are at least `score`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastsmo import SVC, permutation_test_score
    >>> float(permutation_test_score(SVC(), *load_iris(return_X_y=True), n_permutations=19)[2])
    0.05
    """
    options = {
        **{"groups": groups, "cv": cv, "n_permutations": n_permutations, "n_jobs": n_jobs},
        **{"random_state": random_state, "verbose": verbose, "scoring": scoring, "params": params},
    }
    is_refused = y is None or (groups is not None and get_config()["enable_metadata_routing"])
    if is_refused or sharing.find_model(estimator)[0] is None or sharing.other_backend():
        return sklearn.model_selection.permutation_test_score(estimator, X, y, **options)
    rules.check("permutation_test_score", options, RULES)
    params = {**(params or {}), "": groups}
    y, params = gather_companions("permutation_test_score", X, y, params, picks_rows=True)
    X, y, groups = indexable(X, y, params.pop(""))
    cv = check_cv(cv, y, classifier=is_classifier(estimator))
    scorer, random = check_scoring(estimator, scoring), check_random_state(random_state)
    fit_params, split_params, score_params = _route(estimator, cv, scorer, groups, params)
    n_rows, n_splits = count_rows(X), cv.get_n_splits(X, y, **split_params)
    owners: list[int] = []  # each split's permutation

    def all_splits() -> Iterator[Split]:
        strata = _Strata.of(cv, y)
        for turn in range(1 + n_permutations):
            order = _permutation(n_rows, groups, random) if turn else np.arange(n_rows)
            targets = take(y, order) if turn else y
            split = partial(cv.split, X, targets, **split_params)
            for parts in strata.split(order, split) if strata else split():
                owners.append(turn)
                yield as_split(len(owners) - 1, targets, parts, n_rows)

    title = "permutation_test_score" if verbose else None
    progress = Progress(title, n_splits * (1 + n_permutations))
    how = Scoring.of(estimator, scoring, scorer, "raise", False)
    trials = Trials(X, fit_params, score_params, how, progress.advance)
    plans, splits = grids.make_plans(estimator, [{}]), all_splits()
    with sharing.threads(n_jobs) as team:
        while batch := list(islice(splits, max(256, BATCH_INDICES // n_rows))):
            trials.run(plans, batch, team)
    found: list[list[Any]] = [[] for _ in range(1 + n_permutations)]
    for number, turn in enumerate(owners):
        found[turn].append(trials.outcomes[0, number].test)
    scores = np.array([np.mean(one) for one in found])
    return scores[0], scores[1:], (np.sum(scores[1:] >= scores[0]) + 1.0) / (n_permutations + 1)


class _Strata:
    """Unshuffled, StratifiedKFold deals out each class's rows in turn, in numbers that depend only
    on the order in which the classes appear. It is slow, so it is asked once for each order."""

    def __init__(self, labels: Ints) -> None:
        counts = np.bincount(labels)
        self.labels, self.starts = labels, counts.cumsum() - counts
        self.dealt: dict[bytes, Ints] = {}  # each row's fold, class by class

    @classmethod
    def of(cls, cv: Any, y: Data) -> _Strata | None:
        if type(cv) is StratifiedKFold and not cv.shuffle and np.ndim(y) == 1:
            with suppress(TypeError):  # labels that cannot be sorted
                return cls(np.unique(np.asarray(y), return_inverse=True)[1])
        return None

    def split(self, order: Ints, ask: Callable[[], Any]) -> list[tuple[Any, Any]]:
        by_class, folds = self.labels[order].argsort(kind="stable"), np.empty(len(order), int)
        if (key := by_class[self.starts].argsort().tobytes()) in self.dealt:
            folds[by_class] = self.dealt[key]
            return [(folds != fold, folds == fold) for fold in range(folds.max() + 1)]
        parts = list(ask())
        for fold, (_, test) in enumerate(parts):
            folds[test] = fold
        if len(self.dealt) * len(order) < BATCH_INDICES:
            self.dealt[key] = folds[by_class]
        return parts


def _route(
    estimator: Any, cv: Any, scorer: Any, groups: Data, params: dict[str, Any]
) -> tuple[dict[str, Any], ...]:
    """Divide `params` among the estimator, the splitter and the scorer."""
    if not get_config()["enable_metadata_routing"]:
        return params, {"groups": groups}, {}
    router = MetadataRouter(owner="permutation_test_score")
    parts = ("estimator", estimator, "fit"), ("splitter", cv, "split"), ("scorer", scorer, "score")
    for name, part, method in parts:
        router.add(**{name: part}, method_mapping=MethodMapping().add(caller="fit", callee=method))
    routed = process_routing(router, "fit", **params)
    return tuple(routed[name][method] for name, _, method in parts)


def _permutation(n_rows: int, groups: Data, random: np.random.RandomState) -> Ints:
    if groups is None:
        return random.permutation(n_rows)
    order, groups = np.arange(n_rows), np.asarray(groups)
    for group in np.unique(groups):
        members = (groups == group).nonzero()[0]
        order[members] = random.permutation(members)
    return order
