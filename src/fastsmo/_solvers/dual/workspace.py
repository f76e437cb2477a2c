"""The compiled objects and memory that one thread's problems share."""

from dataclasses import dataclass

import numpy as np

from fastsmo._data.matrix import Matrix
from fastsmo._kernels.matrix import Gram
from fastsmo._kernels.tiles import Tiles
from fastsmo._parallel.team import Team
from fastsmo._solvers.dual.smo import RowCache, Smo
from fastsmo._types import Floats, Ints


@dataclass(frozen=True)
class Settings:
    tol: float
    max_iter: int  # -1 for no limit
    cache_bytes: int
    shrinking: bool


class Workspace:
    """For one problem at a time on one kernel matrix, with `share` of the memory."""

    def __init__(self, gram: Gram, settings: Settings, team: Team, share: float = 1.0) -> None:
        self.gram, self.settings, self.team, self.share = gram, settings, team, share
        self._tiles: dict[bool, Tiles] = {}
        self._smo: dict[bool, Smo] = {}
        self._features: tuple[Ints, Matrix] | None = None

    def tiles(self, single: bool) -> Tiles:
        if single not in self._tiles:
            gram = self.gram
            self._tiles[single] = Tiles(gram.function, gram.rows, gram.rows, single, self.team)
        return self._tiles[single]

    def smo(self, single: bool) -> Smo:
        if single not in self._smo:
            self._smo.clear()
            matrix, settings = self.gram.matrix, self.settings
            spare = matrix.n_values * matrix.X.dtype.itemsize * 3 // 2 + (1 << 20)
            # A solver with a share gets a cache too, so that it makes the same decisions.
            cache = None if self.gram.memory is None else RowCache()
            if cache and self.share == 1:
                cache = self.gram.cache = self.gram.cache or cache
            self._smo[single] = Smo(
                self.tiles(single),
                settings.cache_bytes,
                spare,
                self.share,
                settings.shrinking,
                cache,
            )
        return self._smo[single]

    def features(self, rows: Ints) -> Matrix:
        """`Gram.features`, kept for the problem in hand."""
        if self._features is None or self._features[0] is not rows:
            self._features = None
            self._features = rows, self.gram.features(rows)
        return self._features[1]

    def release(self) -> None:
        """Free the kernel cache."""
        self._smo.clear()
        self.gram.cache = None

    def times(self, targets: Ints, rows: Ints, coef: Floats, single: bool = False) -> Floats:
        """K[targets, rows] @ coef."""
        used = (coef != 0).nonzero()[0]
        if not len(used):
            return np.zeros(len(targets))
        if 4 * self.gram.n_features < len(used):
            features = self.features(rows)
            w = features.combine(coef[None], self.team)
            features = features if targets is rows else self.gram.features(targets)
            return features.dots(w, self.team)[0]
        return self.tiles(single).times(targets, rows[used], coef[used])
