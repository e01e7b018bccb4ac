"""Figures that need neither pyplot nor a backend, in one quiet style."""

import io
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text

from landloom.errors import InputError
from landloom.read.locations import Location, filesystem

INK, SOFT, LINE, BLANK, ACCENT = "#1f2a2e", "#566468", "#b9c3c3", "#dfe3e5", "#16694f"
COLORS = (ACCENT, "#d55e00", "#0072b2", "#e69f00", "#cc79a7", "#56b4e9", "#332288", "#999999")
DPI = 150
MARK = "landloom"

_WIDE_FONTS = (
    "Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS",
    "IPAGothic", "WenQuanYi Zen Hei", "Droid Sans Fallback",
)  # fmt: skip


class Picture(Figure):
    """A matplotlib Figure that a notebook shows even if pyplot was never imported."""

    def draw(self, renderer: Any) -> None:
        """matplotlib's own font has no Chinese, Japanese or Korean, so such names borrow an installed one."""
        for text in self.findobj(Text):
            if max(text.get_text(), default="") >= "\u2e80":
                installed = [name for name in _WIDE_FONTS if name in fontManager.get_font_names()]
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *installed])))
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return png(self, dpi=100)


def figure(rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **options: Any) -> tuple[Any, Any]:
    """A new figure and its axes, as from `pyplot.subplots`. `size` is in inches, and a report's column is 8.8 wide."""
    picture = Picture(size or (6.4 if columns == 1 else 8.8, 1 + 2.8 * rows), layout="constrained", facecolor="white")
    axes = picture.subplots(rows, columns, **options)
    for ax in picture.axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[:].set_color(LINE)
        ax.tick_params(color=LINE, labelcolor=SOFT, labelsize=8.5)
        ax.set_prop_cycle(color=COLORS)
        for label in (ax.xaxis.label, ax.yaxis.label):
            label.set(color=SOFT, size=9.5)
    return picture, axes


def axes_for(ax: Axes | None, size: tuple[float, float]) -> Any:
    return figure(size=size)[1] if ax is None else ax


def finish(ax: Axes, title: Any) -> Any:
    """Title the axes, and return their figure."""
    ax.set_title(plain(title), loc="left", size=10.5, color=INK)
    return ax.get_figure(root=True)


def plain(text: Any) -> str:
    """Text that matplotlib shows as it is. It would read `$x$` as mathematics."""
    return str(text).replace("$", r"\$")


def png(picture: Figure, dpi: int = DPI) -> bytes:
    content = io.BytesIO()
    picture.savefig(content, format="png", dpi=dpi, bbox_inches="tight", metadata={"Software": MARK})
    return content.getvalue()


def save(picture: Figure, location: Location, storage_options: Mapping[str, Any] | None = None, dpi: int = DPI) -> None:
    """Write a figure as a PNG, to a path or URL. Only another picture that landloom saved is ever replaced."""
    files, path = filesystem(location, storage_options)
    if not path.lower().endswith(".png"):
        raise InputError(f"{location} would be a PNG. End its name in .png, or use the figure's own savefig.")
    ours = f"Software\0{MARK}".encode()
    if files.exists(path) and not (files.isfile(path) and ours in files.cat_file(path, end=256)):
        raise InputError(f"{location} exists and is not a picture that landloom made. Move it, or choose another name.")
    files.makedirs(files._parent(path), exist_ok=True)
    files.pipe_file(path, png(picture, dpi))
