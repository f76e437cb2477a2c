"""Run PathSearchCV ("path") beside GridSearchCV(n_jobs=-1) over each library's estimator."""

from benchmarks.suite.datasets import Unavailable
from benchmarks.suite.searches import CONTENDERS, SEARCHES
from benchmarks.timing import best_time, selection_parser


def run_side_by_side(name, contenders):
    print(name)
    seconds = {}
    for contender in contenders:
        label = "PathSearchCV" if contender == "path" else f"GridSearchCV({contender})"
        try:
            search, X, y = SEARCHES[name].prepare(contender)
        except Unavailable as reason:
            print(f"  {label:24} skipped: {reason}")
            continue
        seconds[contender] = best_time(search.fit, X, y)
        ratio = f"{seconds[contender] / seconds['path']:.1f}x" if "path" in seconds else ""
        setting = ", ".join(
            f"{key.removeprefix('svm__')}={value:g}" for key, value in search.best_params_.items()
        )
        print(
            f"  {label:24} {seconds[contender]:9.3f} s {ratio:>7}"
            f"  score {search.best_score_:.4f}  at {setting}",
            flush=True,
        )


def main(argv=None):
    options = selection_parser(__doc__, SEARCHES, CONTENDERS).parse_args(argv)
    for name in options.cases:
        run_side_by_side(name, sorted(options.contenders, key=CONTENDERS.index))


if __name__ == "__main__":
    main()
