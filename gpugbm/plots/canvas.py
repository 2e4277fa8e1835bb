"""Axes to draw on, and the user's own words on them."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from numbers import Integral
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any

BLUE, RED, GREY = "#2b6cb0", "#d1495b", "#9aa0a6"
WIDTH, HEIGHT = 6.0, 4.0  # inches


def height_for(n_lines: int) -> float:
    return 1.2 + 0.28 * max(n_lines, 4)


def axes(ax: Axes | None, width: float = WIDTH, height: float = HEIGHT) -> Axes:
    """Without one, a new figure of pyplot's, which a notebook and `pyplot.show` display."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def position_of(key: str | int, names: Sequence[str], parameter: str) -> int:
    if key in names:
        return names.index(key)
    if isinstance(key, Integral) and 0 <= int(key) < len(names):
        return int(key)
    known = ", ".join(map(repr, names[:8])) + ", ..." * (len(names) > 8)
    raise ValueError(
        f"{parameter} is {key!r}: give a position below {len(names)} or one of {known}"
    )


def check_count(count: int, parameter: str) -> None:
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"{parameter} must be a whole number from 1, not {count!r}")


def _fitting(text: str, width: int) -> int:
    """How many of its characters fit. Capitals are a little wider, and East Asian ones twice."""
    widths = (1 + 0.2 * one.isupper() + (unicodedata.east_asian_width(one) in "WF") for one in text)
    return sum(end <= width for end in accumulate(widths))


def short(name: str, width: int = 30) -> str:
    """One line that XML can hold. The middle goes, as long names often differ only at one end."""
    breaking = ("Cc", "Cs", "Cn", "Zl", "Zp")
    text = "".join(" " if unicodedata.category(one) in breaking else one for one in name)
    if _fitting(text, width) == len(text):
        return text
    head, tail = _fitting(text, width // 2), _fitting(text[::-1], (width - 1) // 2)
    return f"{text[:head]}…{text[-tail:]}"


@cache
def _characters(path: str) -> frozenset[str]:
    from matplotlib.ft2font import FT2Font

    try:
        return frozenset(map(chr, FT2Font(path).get_charmap()))
    except (OSError, RuntimeError):  # removed since matplotlib listed it, or only bitmaps
        return frozenset()


def literal(*texts: str) -> dict[str, Any]:
    """Properties that show texts as they are: no mathematics, and fonts that have their letters."""
    from matplotlib import font_manager, rcParams

    families, lacking = list(rcParams["font.family"]), set("".join(texts)) - {"\n"}
    lacking -= _characters(font_manager.findfont(font_manager.FontProperties()))
    for font in font_manager.fontManager.ttflist if lacking else ():
        is_plain = (font.style, font.weight) == ("normal", 400) and "Last Resort" not in font.name
        if lacking and is_plain and lacking & _characters(font.fname):
            families.append(font.name)
            lacking -= _characters(font.fname)
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def label(ax: Axes, x: str, y: str = "") -> None:
    ax.set_xlabel(x, **literal(x))
    ax.set_ylabel(y, **literal(y))


def name_lines(ax: Axes, names: Sequence[str]) -> None:
    """One at each whole y, from the top."""
    texts = list(map(short, names))
    ax.set_yticks(range(len(texts)), texts, **literal(*texts))
    ax.set_ylim(len(texts) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    """The names go in afterwards, as matplotlib would drop one that starts with an underscore."""
    texts = ax.legend(handles, ["name"] * len(names), frameon=False, fontsize="small").get_texts()
    for text, name in zip(texts, names, strict=True):
        text.set(text=short(name), **literal(name))
