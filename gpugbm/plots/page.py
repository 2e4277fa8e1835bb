"""A report as HTML that needs no other file, no network and no script."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from os import PathLike

from gpugbm.formats.atomic import replacing
from gpugbm.plots.canvas import HEIGHT, WIDTH, Axes

# Every rule is under the one class, so a notebook's own page is left as it was.
STYLE = """
& { max-width: 1120px; margin: 0 auto; padding: 24px; background: #fff; color: #1f2933;
    font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
& h1 { font-size: 26px; margin: 0; color: inherit }
& h2 { font-size: 19px; margin: 32px 0 4px; border-bottom: 1px solid #dde1e6; color: inherit }
& p { margin: 4px 0 12px; color: #52606d }
& dl { display: flex; flex-wrap: wrap; gap: 10px; margin: 16px 0 }
& dl div { padding: 8px 16px; border-radius: 6px; background: #f1f4f8 }
& dt, & dd { float: none; width: auto; margin: 0; padding: 0 }
& dt { font-size: 13px; font-weight: 400; color: #52606d }
& dd { font-size: 20px; font-weight: 600 }
& img { display: inline-block; max-width: 100%; height: auto; margin: 6px 16px 10px 0 }
""".replace("&", ".gpugbm-report")
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# The browser sets the text, in fonts that matplotlib may lack. The salt fixes the SVG's ids.
SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "gpugbm"}
PIXELS_PER_INCH = 90  # two pictures fill the page's width


def picture(
    about: str, draw: Callable[..., Axes], width: float = WIDTH, height: float = HEIGHT
) -> str:
    """An image of `draw(ax=...)`. Unlike inline SVG, it keeps its styles and ids to itself."""
    from matplotlib import style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    with style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((width, height), layout="constrained")
        for dots in draw(ax=figure.subplots()).collections:
            dots.set_rasterized(True)
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{escape(about)}" width="{width * PIXELS_PER_INCH:.0f}" src="{source}">'


def section(heading: str, note: str, pictures: Sequence[str] = ()) -> str:
    return f"<h2>{escape(heading)}</h2>\n<p>{escape(note)}</p>\n{''.join(pictures)}"


@dataclass(frozen=True)
class Report:
    """A notebook shows it, and `save` writes it as a page."""

    title: str
    about: str
    metrics: Mapping[str, float]
    sections: Sequence[str] = field(repr=False)  # HTML

    def _repr_html_(self) -> str:
        metrics = "".join(
            f"<div><dt>{escape(name)}</dt><dd>{value:.6g}</dd></div>"
            for name, value in self.metrics.items()
        )
        head = f"<h1>{escape(self.title)}</h1>\n<p>{escape(self.about)}</p>\n<dl>{metrics}</dl>"
        body = "\n".join([f"<style>{STYLE}</style>", head, *self.sections])
        # The other classes keep a notebook's MathJax from reading $...$ in a name.
        return f'<div class="gpugbm-report tex2jax_ignore mathjax_ignore">\n{body}\n</div>'

    def save(self, path: str | PathLike[str]) -> None:
        page = (
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
            f"<title>{escape(self.title)}</title>\n{self._repr_html_()}\n</html>\n"
        )
        with replacing(path) as file:
            file.write(page.encode(errors="replace"))
