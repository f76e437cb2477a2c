"""A fit that stops short says so, and one that converges does not."""

import numpy as np
import pytest
from oracles import kkt_gap, linear_gap, outputs
from samples import KERNEL_MODELS, cases, each, problem
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastsmo import LinearSVC, LinearSVR

every_linear_method = cases(
    "model",
    {
        "Newton": LinearSVC(dual=False),
        "descent": LinearSVC(loss="hinge", dual=True),
        "L1": LinearSVC(penalty="l1"),
        "Crammer-Singer": LinearSVC(multi_class="crammer_singer"),
        "regression": LinearSVR(),
    },
)


@each(KERNEL_MODELS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("n", "max_iter"), [(120, 0), (120, 1), (1100, 7)])
def test_max_iter_counts_pair_updates(Model, kernel, n, max_iter):
    X, y = problem(Model, n, sep=0.5)
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}") as caught:
        model = Model(kernel=kernel, max_iter=max_iter).fit(X, y)
    assert caught[0].filename == __file__
    assert model.fit_status_ == 1
    assert np.all(model.n_iter_ == max_iter)
    assert np.isfinite(outputs(model, X)).all()
    if not hasattr(model, "nu"):  # the nu models do not start from zero
        assert len(model.support_) <= 2 * max_iter
        assert kkt_gap(model, X, y) > model.tol


@each(KERNEL_MODELS)
def test_a_kernel_fit_may_use_its_last_iteration(Model):
    X, y = problem(Model)
    needed = int(np.max(Model().fit(X, y).n_iter_))
    assert Model(max_iter=needed).fit(X, y).fit_status_ == 0


@every_linear_method
@pytest.mark.parametrize("max_iter", [0, 1, 2])
def test_a_short_linear_fit_says_what_to_change(model, max_iter):
    X, y = problem(model, k=3)
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}: raise") as caught:
        model = clone(model).set_params(max_iter=max_iter, tol=1e-9).fit(X, y)
    assert caught[0].filename == __file__
    assert model.n_iter_ == max_iter
    assert linear_gap(model, X, y) <= model.dual_gap_ + 1e-8


@pytest.mark.parametrize("model", [LinearSVC(), LinearSVC(penalty="l1"), LinearSVR()], ids=repr)
def test_a_linear_fit_may_use_its_last_iteration(model):
    X, y = problem(model)
    needed = model.fit(X, y).n_iter_
    assert model.set_params(max_iter=needed).fit(X, y).dual_gap_ <= model.tol
