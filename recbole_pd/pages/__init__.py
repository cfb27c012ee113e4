"""Self-contained HTML pages, with their charts inline."""

import re
import warnings
from collections.abc import Callable, Mapping
from io import StringIO
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

BLUE, GREY = "#2a6fdb", "#8b95a5"
COLOURS = [BLUE, "#e8833a", "#2f9e77", "#b455a8", "#c9a400", "#d1495b", "#49a9c9", "#6b5b4b"]
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "recbole_pd",
    "text.parse_math": False,
    "font.size": 10,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#aab2bf",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "grid.color": "#eceff3",
    "legend.frameon": False,
}

_TEMPLATES = Environment(
    loader=PackageLoader("recbole_pd.pages", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def page(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def chart(draw: Callable[[Any], None], width: float = 6.0, height: float = 4.0) -> Markup:
    """The SVG of what `draw` puts on a pair of axes. Matplotlib escapes the text in it."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser, not Matplotlib, draws the letters.
        figure, svg = Figure((width, height), layout="constrained"), StringIO()
        draw(figure.subplots())
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup(re.sub(r"\A.*?(?=<svg)", "", svg.getvalue(), flags=re.DOTALL))


def short(name: str, limit: int = 24) -> str:
    return name if len(name) <= limit else name[: limit - 1] + "…"


def rates_chart(rates: Mapping[str, NDArray]) -> tuple[str, str, Markup]:
    """Each model's recommendation rate by popularity group, with a heading and a caption."""

    def draw(axes: Any) -> None:
        lines = [axes.plot(range(1, len(values) + 1), values, marker="o", markersize=4)[0] for values in rates.values()]
        axes.axhline(0.1, color=GREY, linestyle=":")
        axes.legend(lines, [" " + short(name) for name in rates])  # Matplotlib hides a label that starts with "_".
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(
            xticks=range(1, 11), xlabel="Popularity group (1 is the most popular)", ylabel="Share of recommendations"
        )

    caption = "Each group holds a tenth of all popularity, so the dotted line mirrors the log."
    return "Recommendation rate by group", caption, chart(draw)
