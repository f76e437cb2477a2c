"""LIBSVM's KKT gap, widened to cover the intercept, from values that have error bounds.

Each row takes part in one dual problem for each line of `dual_coef_`, so arrays are (row, line),
and `groups` says which equality constraint each entry falls under.
"""

import numpy as np
from oracles import dense

AT_BOUND = 1e-9  # of the box, or of the largest coefficient if that is smaller
NEARLY = 1e-7  # of the box: what the rounding of many steps may leave
BALANCE = 1e-8  # of the coefficients' total size


class Infeasible(Exception):
    """The coefficients break a constraint."""


class Conditions:
    """The optimality conditions of a fitted kernel model on its training set."""

    def __init__(self, model, y, weights):
        self.model, self.y, self.weights = model, y, weights[:, None]
        packed = dense(model.dual_coef_)
        self.coef = np.zeros((len(weights), len(packed)))
        self.coef[model.support_] = packed.T
        self.outputs = np.zeros(self.coef.shape, int)
        self.decisive = np.zeros(len(weights), bool)  # rows that may set the last gap computed
        self.of_margin = 0.0  # NuSVC's last gap in the units of its decision values
        if hasattr(model, "classes_"):
            self._lay_out_pairs(np.searchsorted(model.classes_, y), len(model.classes_))

    def _lay_out_pairs(self, labels, k):
        own = labels[:, None]
        rival = np.arange(k - 1) + (np.arange(k - 1) >= own)
        i, j = np.minimum(own, rival), np.maximum(own, rival)
        self.outputs = i * (2 * k - i - 1) // 2 + j - i - 1
        self.y = np.where((own < rival) == (k > 2), 1.0, -1.0)
        weights = self.weights * self.model.class_weight_[own]
        self.weights = weights * (np.bincount(labels, weights[:, 0], k) > 0)[rival]

    def gap(self, values, errors):
        """A lower bound on the gap."""
        values, errors = (np.take_along_axis(a, self.outputs, 1) for a in (values, errors))
        model, weights, groups = self.model, self.weights, self.outputs
        self.decisive[:] = False
        if hasattr(model, "offset_"):
            _require_sums(self.coef, groups, model.nu * weights.sum())
            return self._gaps(-values, errors, 0 * weights, weights, groups).max()
        _require_sums(self.coef, groups, 0.0)
        residual = self.y.reshape(len(values), -1) - values
        errors = errors + np.finfo(float).eps * np.abs(residual)
        if "C" not in model.get_params():
            return self._nu_svc(residual, errors)
        high = np.where(weights > 0, model.C, 0.0) * weights
        if hasattr(model, "classes_"):
            return self._gaps(residual, errors, *self._one_sided(high), groups).max()
        if "nu" in model.get_params():
            return self._nu_svr(residual, errors, high)
        return self._gaps(residual, errors, -high, high, groups, model.epsilon).max()

    def off_centre(self, values, errors, largest_value):
        """For SVC: with no free coefficient, LIBSVM takes the middle of the optimal intercepts.

        Return how far from it any such pair is. `largest_value` bounds the kernel.
        """
        values, errors = (np.take_along_axis(a, self.outputs, 1) for a in (values, errors))
        pairs, sizes, bounds = self.outputs, np.abs(self.coef), self.model.C * self.weights
        short = np.where(sizes > 0, bounds - sizes, 0)
        pinned = _sums(short > NEARLY * bounds, pairs) == 0
        pinned &= _sums(short, pairs) * largest_value < 1e-3 * self.model.tol
        residual, rising = self.y - values, (sizes > 0) != (self.y > 0)
        above = _maxima(np.where(rising & (bounds > 0), residual, -np.inf), pairs)
        below = _maxima(np.where(~rising & (bounds > 0), -residual, -np.inf), pairs)
        pinned &= np.isfinite(above + below)
        off = np.abs(above[pinned] - below[pinned]) / 2 - _maxima(errors, pairs)[pinned]
        return off.max(initial=0.0)

    def _one_sided(self, bounds):
        return -bounds * (self.y < 0), bounds * (self.y > 0)

    def _movable(self, low, high):
        """Which coefficients may rise, which may fall, and the size that counts as none."""
        coef = self.coef
        largest = _maxima(np.abs(coef), self.outputs)[self.outputs]
        slack = AT_BOUND * np.minimum(high - low, largest)
        if not ((low - slack <= coef) & (coef <= high + slack)).all():
            raise Infeasible("a coefficient is outside its box")
        return coef < high - slack, coef > low + slack, slack

    def _highest(self, terms, errors, where, groups):
        """For each group, a lower bound on the largest of the terms `where` says."""
        least = _maxima(np.where(where, terms - errors, -np.inf), groups)
        self.decisive |= (where & (terms + errors >= least[groups])).any(axis=1)
        return least

    def _gaps(self, residual, errors, low, high, groups, epsilon=0.0):
        rising, falling, slack = self._movable(low, high)
        up = residual - np.where(self.coef >= -slack, epsilon, -epsilon)
        down = residual - np.where(self.coef > slack, epsilon, -epsilon)
        above = self._highest(up, errors, rising, groups)
        below = self._highest(-down, errors, falling, groups)
        return np.maximum(above, 0) + np.maximum(below, 0)

    def _nu_svc(self, residual, errors):
        """`tol` applies before the coefficients are divided by the margin, nu W / sum |a|.

        A pair was fitted with `nu` or, if that was raised, with at most `nu_`; then any coefficient
        at its bound gives the margin away. The reading that suits the pair better counts.
        """
        pairs, weights, sizes = self.outputs, self.weights, np.abs(self.coef)
        total, spent = _sums(weights, pairs), _sums(sizes, pairs)
        if (spent[total > 0] == 0).any():
            raise Infeasible("a pair has no coefficients")
        per_nu = np.divide(total, spent, out=np.ones(len(total)), where=total > 0)
        fullest = _maxima(sizes / np.where(weights > 0, weights, np.inf), pairs)
        asked, most = self.model.nu * per_nu, getattr(self.model, "nu_", self.model.nu) * per_nu
        if (asked * fullest > 1 + BALANCE).any():
            raise Infeasible("the coefficients add up to less than nu")
        gaps, margins, sides = [], [], 2 * pairs + (self.y > 0)
        for margin in (asked, most):
            margin = 1 / np.where(margin * fullest > 1 - BALANCE, fullest, 1 / margin)
            box = self._one_sided(weights / margin[pairs])
            gaps.append(self._gaps(residual, errors, *box, sides).reshape(-1, 2).max(axis=1))
            margins.append(margin)
        self.of_margin = np.min(gaps, axis=0).max()
        return np.multiply(gaps, margins).min(axis=0).max()

    def _nu_svr(self, residual, errors, bounds):
        """How far the rows are from agreeing on one width for the tube."""
        rising, falling, slack = self._movable(-bounds, bounds)
        budget, spent = self.model.nu * bounds.sum(), np.abs(self.coef).sum()
        if spent > budget * (1 + BALANCE):
            raise Infeasible("the coefficients add up to more than nu allows")
        least, most = np.zeros((2, 2))  # the width that the rows above, and below, ask for
        for side, (sign, free) in enumerate([(1, rising), (-1, falling)]):
            coef, outside = sign * self.coef, sign * residual
            least[side] = self._highest(outside, errors, free & (coef >= -slack), self.outputs)[0]
            most[side] = -self._highest(-outside, errors, coef > slack, self.outputs)[0]
        if spent < budget * (1 - BALANCE):  # the budget is not binding, so the tube has no width
            return (max(*least, 0) - min(*most, 0)) / 2
        return max(*(least - most), (max(*least, 0) - min(most)) / 2)


def _sums(terms, groups):
    return np.bincount(groups.ravel(), np.broadcast_to(terms, groups.shape).ravel())


def _maxima(terms, groups):
    maxima = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(maxima, groups.ravel(), terms.astype(float).ravel())
    return maxima


def _require_sums(coef, groups, total):
    if not (np.abs(_sums(coef, groups) - total) <= BALANCE * _sums(np.abs(coef), groups)).all():
        raise Infeasible("the equality constraint is broken")
