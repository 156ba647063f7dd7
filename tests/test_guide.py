"""The commands of the manual, as they are printed."""

import re
import shlex
import subprocess
import sys

from robots import EXAMPLES

DOCS = EXAMPLES.parent / "docs"
SMALL_BUDGET = {
    "train": ("steps=7000", "start=examples/quadrotor/pd.py:act"),
    "robustness": ("--episodes", "2"),
    "render": ("--width", "160"),
}


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_guide_ends_with_c_that_hovers_in_plain_mujoco(dpi, tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    for program, *words in map(shlex.split, first_block("your-own-robot.md", "sh").splitlines()):
        if program == "dpi":
            result = dpi(*words, *SMALL_BUDGET.get(words[0], ()))
            assert (result.code, result.err) == (0, "")
        else:
            output = subprocess.check_output([sys.executable if program == "python" else program, *words], text=True)
    assert output.startswith("20 of 20 flights held")
    assert {"robustness.png", "episode.mp4"} <= {path.name for path in (tmp_path / "runs" / "quadrotor").iterdir()}
