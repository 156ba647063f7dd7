"""The picture that a run leaves in its directory."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from dpi_cli.files import write_atomically
from dpi_cli.runs.directory import Row, is_predicted


def draw_learning_curve(rows: Sequence[Row], title: str, path: Path) -> None:
    quantity = "return" if "eval_return" in rows[0] else "cost"
    figure = Figure(figsize=(6.4, 4))
    figure.subplots_adjust(left=0.14, bottom=0.13, right=0.96, top=0.91)
    axes, values = figure.subplots(), []
    for key in [key for key in rows[0] if re.fullmatch(rf"(?!.*_(info|surviving)_).*_{quantity}", key)]:
        scored = [row for row in rows if row.get(key) is not None]
        values += [row[key] for row in scored]
        axes.plot([row["steps"] for row in scored], [row[key] for row in scored], marker=".", label=key)
    if quantity == "cost" and values and 0 < 5 * min(values) < max(values):
        axes.set_yscale("log")
    if len(axes.lines) > 1:
        axes.legend()
    axes.set(xlabel="training steps", ylabel=f"episode {quantity} of the noise-free policy")
    if is_predicted(rows[0]):
        axes.set(xlabel="steps in the model", ylabel=f"predicted episode {quantity}, not measured")
    elif "fitted_trials" in rows[0]:
        axes.set(xlabel="steps on the hardware", ylabel=f"{quantity} of each trial, with its noise")
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    write_atomically(path, as_png(figure))


def as_png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()
