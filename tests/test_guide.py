"""The commands of the manual, as they are printed."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from robots import EXAMPLES

DOCS = EXAMPLES.parent / "docs"


def follow(dpi, block, additions):
    """Run a block of the robots' guide with these words added to each dpi command. Gives the last line's output."""
    text = re.findall(r"```sh\n(.*?)```", (DOCS / "your-own-robot.md").read_text(), re.DOTALL)[block]
    for name in ("examples", "scripts"):
        Path(name).symlink_to(EXAMPLES.parent / name)
    for program, *words in map(shlex.split, text.splitlines()):
        if program == "dpi":
            result = dpi(*words, *additions.get(words[0], ()))
            assert (result.code, result.err) == (0, "")
        else:
            output = subprocess.check_output([sys.executable if program == "python" else program, *words], text=True)
    return output


def test_the_quadruped_walks_under_its_exported_c_in_plain_mujoco(dpi):
    brief = ("--episodes", "1", "--factors", "1,1.5", "--delays", "0", "--noises", "0")
    scores = json.loads(follow(dpi, 0, {"train": ["steps=8000"], "robustness": brief, "render": ["--width", "160"]}))
    assert scores["falls"] <= 4
    assert max(scores["forward"], scores["sideways"]) < 0.15  # standing still gives 0.4 and 0.2
    assert {"robustness.png", "episode.mp4"} <= {path.name for path in Path("runs/dog").iterdir()}


def test_the_quadrotor_hovers_under_its_exported_c_in_plain_mujoco(dpi):
    assert follow(dpi, 1, {"train": ["steps=7000", "start=examples/quadrotor/pd.py:act"]}).startswith(
        "20 of 20 flights"
    )
