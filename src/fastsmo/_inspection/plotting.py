"""What the displays share. Nothing else imports matplotlib before a plot is drawn."""

from typing import Any

BLUE, ORANGE, INK, GREY = "#0072b2", "#e69f00", "#222222", "#777777"  # safe for colour blindness
# Labels come from users' data, in which "$" is a currency and "_" is not a subscript.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def pyplot() -> Any:
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError(
            "fastsmo's plots need matplotlib, which comes with the extra `plot`: "
            'pip install "fastsmo[plot]"'
        ) from error
    return matplotlib.pyplot


def axes_or_new(ax: Any, size: tuple[float, float]) -> Any:
    return pyplot().subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def plain_legend(ax: Any, entries: list[tuple[Any, str]], **style: Any) -> Any:
    """Texts are set afterwards, because matplotlib hides those that begin with an underscore."""
    handles, labels = zip(*entries, strict=True)
    legend = ax.legend(handles, ["-"] * len(labels), fontsize="small", **style)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
    return legend


def add_note(ax: Any, text: str) -> Any:
    """Small print under the x label."""
    if not text:
        return None
    place = {"xycoords": ax.xaxis.label, "xytext": (0, -4), "textcoords": "offset points"}
    return ax.annotate(text, (0.5, 0), ha="center", va="top", size="small", color=GREY, **place)


def score_label(name: str) -> str:
    separator = "\n" if len(name) > 12 else " "
    return f"cross-validated{separator}{name}"
