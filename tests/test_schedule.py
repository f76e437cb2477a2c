"""`map_tasks`: order, limits, nesting and cancellation. Barriers prove what runs at once."""

import itertools
import signal
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from processes import in_child
from sklearn import config_context, get_config
from threadpoolctl import threadpool_info, threadpool_limits

from fastsmo._parallel.schedule import map_tasks
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import one_blas_thread, thread_count

DEAR = 1e9
PATIENCE = 60  # seconds, after which a wait for another thread is a failure


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


def together(team, n, function=lambda own: threading.get_ident(), **options):
    """Run `n` tasks that end only if all are running at once."""
    barrier = threading.Barrier(n, timeout=PATIENCE)

    def task(_, own):
        barrier.wait()
        return function(own)

    return map_tasks(team, task, range(n), [DEAR] * n, **options)


def until_cancelled(own):
    end = time.monotonic() + PATIENCE
    while time.monotonic() < end:
        own.check_in()
        time.sleep(0.001)
    raise SystemExit("never cancelled")


def blas_limits():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.mark.parametrize("size", [1, 2, 7])
@pytest.mark.parametrize("n", [0, 1, 3, 200])
def test_results_are_in_the_items_order(size, n):
    cycles = DEAR * np.random.default_rng(n).random(n)
    with Team(size) as team:
        assert map_tasks(team, lambda i, _: i * i, range(n), cycles) == [i * i for i in range(n)]


def test_the_dearest_begin_first():
    begun, barrier = [], threading.Barrier(2, timeout=PATIENCE)
    costs = [1, 6, 3, 5, 2, 4]
    with Team(2) as team:
        task = lambda cost, _: (begun.append(cost), barrier.wait())  # noqa: E731
        map_tasks(team, task, costs, [DEAR * cost for cost in costs])
    assert [set(begun[i : i + 2]) for i in (0, 2, 4)] == [{6, 5}, {4, 3}, {2, 1}]


def test_little_work_stays_with_the_caller():
    with Team(8) as team:
        assert map_tasks(team, lambda _, own: own, range(9), [1e4] * 9) == [team] * 9
        assert team.pool is None


def test_a_watched_team_goes_in_order_and_knows_its_problem():
    def outer(_, own):
        return map_tasks(own, lambda _, inner: inner.problems, "ab", [DEAR, 2 * DEAR])

    with Team(4) as team:
        team.on_round = bool
        seen = map_tasks(team, outer, "abc", [DEAR, 3 * DEAR, 2 * DEAR])
        assert (team.problems, team.pool) == ((), None)
    assert seen == [[((i, 3), (j, 2)) for j in range(2)] for i in range(3)]


@pytest.mark.parametrize("most_at_once", [None, 3])
def test_each_thread_has_one_team(most_at_once):
    def task(_, own):
        time.sleep(0.002)
        return threading.get_ident(), own

    with Team(5) as team:
        pairs = set(map_tasks(team, task, range(60), [DEAR] * 60, most_at_once))
    threads, teams = zip(*pairs, strict=True)
    assert len(set(threads)) == len(set(teams)) == len(pairs) <= (most_at_once or 5)


def test_every_thread_takes_a_task_and_seats_grow_only_with_the_threads():
    with Team(64) as team:
        sizes = together(team, 64, lambda own: own.size)
        assert len(set(together(team, 64))) == team.pool.n_threads == 64
    assert set(sizes) == {4}


def test_a_task_that_dominates_may_use_every_thread():
    with Team(64) as team:
        sizes = map_tasks(team, lambda _, own: own.size, range(99), [DEAR] * 98 + [99 * DEAR])
    assert sizes[-1] == 64


def test_idle_threads_join_nested_tasks():
    barrier = threading.Barrier(12, timeout=PATIENCE)

    def fold(_, own):
        return together(own, 4, lambda _: (barrier.wait(), threading.get_ident())[1])

    with Team(12) as team:
        assert len(np.unique(map_tasks(team, fold, range(3), [DEAR] * 3))) == 12


def test_the_caller_joins_the_task_that_it_waits_for():
    caller = threading.get_ident()
    with Team(2) as team:
        found = together(team, 2, lambda own: threading.get_ident() == caller or together(own, 2))
    assert caller in found[1]


@pytest.mark.parametrize("seed", range(10))
def test_random_nests_keep_to_the_size_and_never_share_a_team(seed):
    threads, in_use = set(), set()

    def task(path, own):
        assert own not in in_use
        threads.add(threading.get_ident())
        random = np.random.default_rng(path)
        time.sleep(1e-3 * random.random())
        if len(path) == 4:
            return [path]
        in_use.add(own)
        paths = [(*path, i) for i in range(random.integers(2, 6))]
        found = map_tasks(own, task if own.size > 1 else serial, paths, [DEAR] * len(paths))
        in_use.remove(own)
        return [leaf for leaves in found for leaf in leaves]

    def serial(path, _):
        return task(path, Team())

    with Team(2 + seed) as team:
        assert task((seed,), team) == serial((seed,), None)
    assert len(threads) <= 2 + seed


@pytest.mark.parametrize("failing", [0, 2])
def test_an_error_cancels_nested_tasks_and_frees_their_memory(failing):
    begun, memory, barrier = [], [], threading.Barrier(3, timeout=PATIENCE)

    def task(item, own):
        array = np.empty(9)
        begun.append(item), memory.append(weakref.ref(array)), barrier.wait()
        if item == failing:
            raise ZeroDivisionError
        try:
            map_tasks(own, lambda _, inner: until_cancelled(inner), "ab", [DEAR] * 2)
        except Exception:
            begun.append("forgiven")

    with Team(6) as team:
        try:
            map_tasks(team, task, range(50), [DEAR] * 50, most_at_once=3)
        except ZeroDivisionError:
            begun.append("raised")
        assert set(begun) == {0, 1, 2, "raised"}
        assert [array() for array in memory] == [None] * 3
        assert len(set(together(team, 6))) == 6


def test_ctrl_c_reaches_a_caller_that_is_waiting():
    def task(own):
        if threading.current_thread() is not threading.main_thread():
            time.sleep(0.05)
            signal.raise_signal(signal.SIGINT)
            until_cancelled(own)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Team(2) as team, pytest.raises(KeyboardInterrupt):
            together(team, 2, task)
    finally:
        signal.signal(signal.SIGINT, handler)


def test_a_team_used_without_with_leaves_no_thread():
    assert len(set(together(Team(3), 3))) == 3


def test_the_caller_does_it_all_when_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with Team(4) as team:
        assert map_tasks(team, lambda item, _: item, "abc", [DEAR] * 3) == list("abc")


def test_tasks_have_the_callers_settings():
    with Team(3) as team, np.errstate(over="raise"), config_context(assume_finite=True):
        seen = together(team, 3, lambda _: (np.geterr()["over"], get_config()["assume_finite"]))
    assert seen == [("raise", True)] * 3


@pytest.mark.parametrize("size", [1, 3])
def test_blas_has_one_thread_in_every_task_and_is_left_as_it_was(size):
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with Team(size) as team:
            assert together(team, size, lambda _: set(blas_limits()) - {1}) == [set()] * size
        assert threadpool_info() == before


@in_child
def test_ctrl_c_at_any_call_leaves_blas_as_it_was():
    before, calls_left = blas_limits(), [0]

    def strike(*_):
        calls_left[0] -= 1
        if calls_left[0] == 0:
            raise KeyboardInterrupt

    thread_count(None)  # finds the libraries
    for call in itertools.count(1):
        calls_left[0] = call
        try:
            sys.settrace(strike)
            with one_blas_thread():
                pass
        except KeyboardInterrupt:
            pass
        sys.settrace(None)
        assert blas_limits() == before
        if calls_left[0] > 0:
            break
    assert call > 3


def test_our_own_blas_limit_is_no_limit_on_us():
    allowed = thread_count(None)
    with one_blas_thread():
        assert thread_count(None) == allowed


def test_the_first_to_limit_blas_need_not_be_the_last():
    barrier, seen = threading.Barrier(2, timeout=PATIENCE), []

    def second():
        seen.append(blas_limits())
        barrier.wait(), barrier.wait()
        with one_blas_thread():
            barrier.wait(), barrier.wait()
            seen.append(blas_limits())
        seen.append(blas_limits())

    before, thread = blas_limits(), threading.Thread(target=second)
    thread.start(), barrier.wait()
    with one_blas_thread():
        barrier.wait(), barrier.wait()
    barrier.wait(), thread.join()
    assert blas_limits() == before
    assert seen[1:] == [[1] * len(before), seen[0]]
