"""The fuzzer's quick profile. `make fuzz` runs the long one."""

from fuzz import problems, runner


def test_no_fit_is_quietly_wrong():
    """Slowness is left to the long profile, since it depends on the machine."""
    seeds = range(100)
    estimators, kernels = map(set, zip(*map(problems.kind, seeds), strict=True))
    assert estimators == set(problems.ESTIMATORS)
    assert kernels == {None, *problems.KERNELS}
    outcomes = runner.run(seeds, workers=2)
    assert [found for found in outcomes if found.verdict in (runner.MISS, runner.CRASH)] == []
    # Neither warning of everything nor refusing it is a way to pass.
    assert sum(found.verdict == runner.OK for found in outcomes) >= 0.7 * len(outcomes)
    assert not any("'kernel' parameter" in found.detail for found in outcomes)
