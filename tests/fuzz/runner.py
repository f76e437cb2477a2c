"""Fit seeded awkward problems, and count the fits that are quietly wrong, crash or are slow."""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import re
import signal
import time
import traceback
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

import fastsmo
from fuzz import problems, referee

VERDICTS = OK, WARNED, REFUSED, MISS, CRASH, SLOW = (
    "ok", "warned", "refused", "SILENT MISS", "crash", "slow",
)  # fmt: skip
SLOW_SECONDS = 8  # of processor time, for one fit
SLOW_SHARE = 0.005
HUNG_SECONDS = 900  # on the clock: a deadlock uses no processor time
POOLS = ThreadpoolController()


class Outcome(NamedTuple):
    verdict: str
    cause: str = ""  # the same words for the same kind of trouble
    detail: str = ""
    fit_seconds: float = 0.0
    seconds: float = 0.0  # with the referee's
    description: str = ""


def short_cause(message):
    """The start of a message and of its last sentence, without the numbers."""
    text = re.sub(r"(?<![\w.])-?\d[\d.]*(e[-+]?\d+)?(?<!\.)", "#", str(message).partition("\n")[0])
    first, *others = re.sub(r" So it is for .*", "", text).split(". ")
    return " ... ".join(" ".join(part.split()[:12]) for part in [first, *others[-1:]])


def timed_fit(model, problem, timeout, times):
    """Return the convergence warnings. The timer's signal ends the process."""
    model.set_params(**problem.params)
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, timeout)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.fit(problem.X, problem.y, sample_weight=problem.weights)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        times.append(time.process_time() - start)
    return [str(w.message) for w in caught if issubclass(w.category, ConvergenceWarning)]


def judge(problem, timeout, times):
    new = getattr(fastsmo, problem.estimator)
    model = new(n_jobs=1, warm_start=problem.earlier is not None)
    if problem.earlier:
        with contextlib.suppress(ValueError):
            timed_fit(model, problem.earlier, timeout, times)
        model.set_params(**new(n_jobs=1, warm_start=True).get_params())
    try:
        messages = timed_fit(model, problem, timeout, times)
    except np.linalg.LinAlgError:  # a ValueError, but not one that names a cause
        raise
    except ValueError as error:
        return Outcome(REFUSED, short_cause(error), str(error))
    # Raising nu excuses nothing else: the model must be optimal for the nu on record.
    raised = hasattr(model, "nu_") and model.nu_ > model.nu and all("nu=" in m for m in messages)
    if raised or not messages:
        found = referee.faults(model, problem.X, problem.y, problem.weights, problem.queries)
        if found:
            return Outcome(MISS, found[0].partition(":")[0], "; ".join(found))
    return Outcome(WARNED, short_cause(messages[0]), messages[0]) if messages else Outcome(OK)


def examine(seed, timeout, pipe):
    times, start = [0.0], time.process_time()
    with POOLS.limit(limits=1):
        pipe.send(str(problem := problems.generate(seed)))
        try:
            outcome = judge(problem, timeout, times)
        except Exception as error:
            outcome = Outcome(CRASH, type(error).__name__, traceback.format_exc(-2))
    if max(times) > SLOW_SECONDS and outcome.verdict not in (MISS, CRASH):
        outcome = Outcome(SLOW, f"ended {outcome.verdict}", f"{max(times):.1f} s {outcome.detail}")
    pipe.send(outcome._replace(fit_seconds=sum(times), seconds=time.process_time() - start))


def examine_apart(seed, timeout):
    """In a process of its own, which may crash or be stopped."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["fastsmo", __name__])
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=examine, args=(seed, timeout, theirs), daemon=True)
    process.start()
    theirs.close()
    received = []
    with ours, contextlib.suppress(EOFError):
        while ours.poll(HUNG_SECONDS):
            received.append(ours.recv())
        process.kill()
    process.join()
    if len(received) == 2:
        outcome = received[1]
    elif process.exitcode == -signal.SIGPROF:
        outcome = Outcome(SLOW, "timed out", f"stopped after {timeout:g} s", timeout, timeout)
    else:
        outcome = Outcome(CRASH, "the process died or hung", f"exit code {process.exitcode}")
    return outcome._replace(description="".join(received[:1]))


def run(seeds, workers, timeout=20):
    """Print each outcome that is not ok as it comes, and return them all."""
    pool = ThreadPoolExecutor(workers)
    try:
        futures = {pool.submit(examine_apart, seed, timeout): seed for seed in seeds}
        for future in as_completed(futures):
            if (found := future.result()).verdict != OK:
                detail = " ".join(found.detail.split())
                print(
                    f"{futures[future]} {found.verdict}: {found.description} {detail}", flush=True
                )
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def summarise(outcomes):
    """Print the counts, and return whether the run passes."""
    counts = Counter(found.verdict for found in outcomes)
    causes = Counter((found.verdict, found.cause) for found in outcomes if found.cause)
    for (verdict, cause), count in sorted(causes.items(), key=lambda c: (c[0][0], -c[1])):
        print(f"{count:6} {verdict}: {cause}")
    fits, whole = np.mean([(found.fit_seconds, found.seconds) for found in outcomes], axis=0)
    print(f"Processor time per problem: {whole:.2f} s, of which fits {fits:.2f} s")
    print(f"{len(outcomes)} problems:", ", ".join(f"{counts[name]} {name}" for name in VERDICTS))
    return not (counts[MISS] or counts[CRASH] or counts[SLOW] >= SLOW_SHARE * len(outcomes))


def choose_seeds(first, count, estimators, kernels):
    """A seed always means the same problem, so a choice of kinds skips seeds."""

    def is_wanted(seed):
        estimator, kernel = problems.kind(seed)
        return estimator in estimators and kernel in (None, *kernels)

    return list(itertools.islice(filter(is_wanted, itertools.count(first)), count))


def main(argv=None):
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    add = parser.add_argument
    add("--count", type=int, default=3000)
    add("--first", type=int, default=0, metavar="SEED")
    add("--workers", type=int, default=os.cpu_count())
    add("--estimators", nargs="+", choices=problems.ESTIMATORS, default=problems.ESTIMATORS)
    add("--kernels", nargs="+", choices=problems.KERNELS, default=problems.KERNELS)
    add("--seeds", nargs="+", type=int, help="run just these")
    add("--timeout", type=float, default=20, help="processor seconds at which a fit is stopped")
    args = parser.parse_args(argv)
    if min(args.count, args.workers) < 1 or args.timeout <= 0:
        parser.error("--count, --workers and --timeout must be positive")
    seeds = args.seeds or choose_seeds(args.first, args.count, args.estimators, args.kernels)
    return int(not summarise(run(seeds, args.workers, args.timeout)))
