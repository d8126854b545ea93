"""The look of every figure, its grid of panels, and saving it.

Positions are computed once, in inches, from the measured labels: Matplotlib's layout engines
draw a figure several times over, and ticks cost far more than plain text.
"""

import math
import re
import textwrap
import warnings
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from io import BytesIO
from itertools import cycle
from typing import Any, Self

import matplotlib.style
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox
from PIL import Image

# Okabe and Ito's colours, which stay distinct under the common colour-vision deficiencies, in an
# order in which neighbours differ in lightness too.
COLOURS = ("#0072b2", "#e69f00", "#222222", "#cc79a7", "#009e73", "#56b4e9", "#d55e00")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<")
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2, 2)))
HATCHES = ("", "/////", "\\" * 5, "||||", "xxxx", "----")
INK, GREY, FAINT = "#1c2430", "#6e7681", "#f1f3f5"
SINGLE, WIDTH = 89 / 25.4, 183 / 25.4
"""A journal's single and double column, in inches. Every figure is as wide as one of them."""
RIGHT = 0.28
FONT_SIZE, SMALL = 7, 6
LINE = 0.135
STYLE = {
    "font.size": FONT_SIZE,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,
    "axes.titlesize": FONT_SIZE,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 8),
    "xtick.labelsize": 6.5,
    "ytick.labelsize": 6.5,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 2.4,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.8,
    "hatch.linewidth": 0.4,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "confrun",
}


FORMATS: dict[str, dict[str, Any]] = {
    "pdf": {"dpi": 300, "metadata": {"CreationDate": None, "Creator": None}},
    "svg": {"dpi": 200, "metadata": {"Date": None, "Creator": None}},
    "png": {"dpi": 300, "pil_kwargs": {"compress_level": 1}},
}


class Plot:
    """A figure that any worker can draw: `draw(*data, **options)`.

    `name` is the kind of figure. The page adds the models and cohorts in `rows`, by default the
    first frame of `data`, to the name, and writes them under the drawing as its `subject`.
    """

    def __init__(
        self, name: str, caption: str, draw: Callable[..., Figure], *data: Any, **options: Any
    ) -> None:
        self.name, self.caption, self.draw = name, caption, partial(draw, *data, **options)
        self.rows = next((d for d in data if isinstance(d, pd.DataFrame)), pd.DataFrame())
        self.subject = ""

    def of(self, rows: pd.DataFrame) -> Self:
        """Say what is drawn, by any of the columns `analysis`, `features` and `cohort`."""
        self.rows = rows
        return self


def render(plot: Plot) -> dict[str, bytes]:
    """Return the figure's files by name. Text stays text in the PDF and the SVG."""
    files = {}
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # The page shows the SVG, where the browser supplies glyphs that Matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        warnings.filterwarnings("ignore", "empty mask")  # nilearn, on a map of zeros
        figure = plot.draw()
        box = _with_subject(figure, plot.subject)
        for suffix, options in FORMATS.items():
            figure.savefig(file := BytesIO(), format=suffix, bbox_inches=box, **options)
            files[f"{plot.name}.{suffix}"] = file.getvalue()
    return files


def for_page(svg: bytes) -> str:
    """Return an SVG in base64, with its large pictures as WebP, which is a tenth of the size."""

    def lighter(found: re.Match[bytes]) -> bytes:
        Image.open(BytesIO(b64decode(found[1]))).save(file := BytesIO(), "webp", method=1)
        return b"image/webp;base64," + b64encode(file.getvalue())

    return b64encode(re.sub(rb'image/png;base64,([^"]{20000,})', lighter, svg)).decode()


def _with_subject(figure: Figure, subject: str) -> Bbox:
    """Write under the figure, where an author can crop it off; return the box around both."""
    width, height = figure.get_size_inches()
    text = wrap(shorten(subject, 600), (width - 0.1) * FONT_SIZE / SMALL)
    figure.text(0.05 / width, -0.02 / height, "\n".join(text), va="top", size=SMALL, color=GREY)
    return Bbox([[0, -0.04 - 0.105 * len(text)], [width, height]])


def shorten(label: object, limit: int = 56) -> str:
    """Return a label on one line, without its middle if it is too long for a figure."""
    text = "".join(
        letter if letter.isprintable() or letter == "\u00a0" else " " for letter in str(label)
    )
    half = limit // 2
    return text if len(text) <= limit else f"{text[: half - 1]}…{text[-half:]}"


def text_width(labels: Iterable[str]) -> float:
    """Return the width of the widest label, in inches."""
    return max((sum(map(_letter_width, label)) for label in labels), default=0.0)


@cache
def _letter_width(letter: str) -> float:
    font, measure = FontProperties(size=FONT_SIZE), text_to_path.get_text_width_height_descent
    return float(measure(f"|{letter}|", font, False)[0] - measure("||", font, False)[0]) / 72


def wrap(text: str, width: float) -> list[str]:
    """Break text into lines of at most `width` inches."""
    letters = int(len(text) * width / max(text_width([text]), 1e-3)) + 1
    while (
        text_width(broken := textwrap.wrap(text, letters, break_on_hyphens=False)) > width
        and letters > 1
    ):
        letters -= 1
    return broken


def styles(series: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Give each series a colour and a marker, so that it can be told apart in grey too."""
    looks = zip(dict.fromkeys(series), cycle(COLOURS), cycle(MARKERS))
    return {name: {"color": colour, "marker": marker} for name, colour, marker in looks}


def lines(series: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Give each series its colour and marker, and a line style."""
    looks = zip(styles(series).items(), cycle(DASHES))
    return {name: look | {"linestyle": dashes} for (name, look), dashes in looks}


def fills(series: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Give each series of areas its colour and a hatch, which is dark to show in grey."""
    return {
        name: {"facecolor": (colour, 0.45), "edgecolor": INK, "hatch": hatch, "linewidth": 0.4}
        for name, colour, hatch in zip(dict.fromkeys(series), cycle(COLOURS), cycle(HATCHES))
    }


def keys(looks: Mapping[str, dict[str, Any]], **common: Any) -> dict[str, Artist]:
    """Return legend entries for the series that have a name."""
    return {name: Line2D([], [], **common | look) for name, look in looks.items() if name}


def panels(
    titles: Sequence[str],
    *,
    columns: int,
    height: float,
    widest: float,
    left: float = 0.1,
    gutter: float = 0.5,
    xlabel: str = "",
    ylabel: str = "",
    legend: Mapping[str, Artist] | None = None,
) -> tuple[Figure, list[Axes]]:
    """Lay out one panel per title, at most `columns` abreast and `widest` inches wide.

    `left` is room before the first column and `gutter` room before each, for their labels. The
    figure takes a single column if that leaves its panels half of `widest`.
    """
    rows = math.ceil(len(titles) / columns)
    columns = math.ceil(len(titles) / rows)
    left += 0.16 if ylabel else 0
    labels = [shorten(name) for name in legend or {}]
    entry = text_width(labels) + 0.42
    fits = (SINGLE - left - RIGHT) / columns - gutter >= widest / 2
    total = SINGLE if fits and max(entry, text_width([xlabel]) + 0.2) <= SINGLE else WIDTH
    width = min(widest, (total - left - RIGHT) / columns - gutter)
    room = width + min(gutter, 2 * RIGHT) - 0.14
    wrapped = [
        "\n".join(piece for line in title.split("\n") for piece in wrap(shorten(line, 120), room))
        for title in titles
    ]
    head = 0.09 + LINE * max(len(title.splitlines()) for title in wrapped)
    body = left + columns * (gutter + width) + RIGHT
    abreast = max(1, min(len(labels), int(total / entry)))
    deep = math.ceil(len(labels) / abreast)
    top = 0.03 + (0.08 + 0.15 * deep if labels else 0)
    step = head + height + 0.22
    tall = top + rows * step + (0.17 if xlabel else 0)
    figure = Figure(figsize=(total, tall))
    left += (total - body) / 2
    axes = []
    for place, title in enumerate(wrapped):
        row, column = divmod(place, columns)
        x, y = left + gutter + column * (gutter + width), tall - top - row * step - head - height
        axes.append(_panel(figure, (x / total, y / tall, width / total, height / tall), title))
    half = text_width([xlabel]) / 2 + 0.1
    middle = min(left + (gutter + columns * (gutter + width)) / 2, total - half)
    figure.text(middle / total, 0.04 / tall, xlabel, ha="center", va="bottom")
    centre = (tall - top - head - (rows * step - head - 0.22) / 2) / tall
    figure.text((left - 0.17) / total, centre, ylabel, rotation=90, ha="left", va="center")
    if legend:
        figure.legend(
            legend.values(), labels, loc="upper center", ncols=math.ceil(len(labels) / deep)
        )
    return figure, axes


def _panel(figure: Figure, box: tuple[float, float, float, float], title: str) -> Axes:
    width = box[2] * figure.get_figwidth()
    ax = figure.add_axes(box)
    ax.set_title(title, pad=4, linespacing=1.25)
    for axis, ticks in ((ax.xaxis, 5 if width > 1.6 else 3), (ax.yaxis, 5)):
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
        axis.set_label_coords(0, 0)  # spares measuring every tick to place an empty label
    return ax
