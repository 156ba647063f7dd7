"""Film one episode of a run's policy, with no display.

The ending of --out chooses the format: .mp4, .gif, or .png for a sheet of 16 stills.
"""

import argparse
import contextlib
import importlib.util
import math
from pathlib import Path
from typing import TYPE_CHECKING

from dpi_cli.cli.run_arguments import add_run_arguments, open_named_run, seed_number, whole_number
from dpi_cli.errors import UserError

if TYPE_CHECKING:
    from dpi_cli.core.policy import Policy
    from dpi_cli.core.task import Task

MOST_GIF_PIXELS = 10**9
"""A GIF is put together in memory."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument(
        "--out", metavar="FILE", help="default: episode.mp4 in the run directory, or .gif without the video extra"
    )
    parser.add_argument("--seed", type=seed_number, help="the episode's seed (default: the run's)")
    parser.add_argument("--camera", metavar="NAME", help="a camera of the MuJoCo model (default: follow the robot)")
    parser.add_argument("--width", type=whole_number(160, 3840), default=480, help="in pixels (default: 480)")
    parser.add_argument("--steps", type=whole_number(1, 10**9), help="film only the first steps (default: all)")
    parser.add_argument(
        "--command",
        type=_command,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="hold a command, as in forward=1 or goal=0.5,0,0.3; repeatable",
    )


def run(arguments: argparse.Namespace) -> int:
    has_ffmpeg = importlib.util.find_spec("imageio_ffmpeg") is not None
    out = Path(arguments.out or Path(arguments.run, "episode.mp4" if has_ffmpeg else "episode.gif")).expanduser()
    kind = out.suffix.lower()
    if kind not in (".mp4", ".gif", ".png"):
        raise UserError(f"Cannot tell the format of {out}. End --out with .mp4, .gif or .png.")
    if kind == ".mp4" and not has_ffmpeg:
        raise UserError("MP4 needs the video extra: pip install imageio-ffmpeg. Or end --out with .gif.")

    with open_named_run(arguments) as opened:
        seed = opened.settings.seed if arguments.seed is None else arguments.seed
        content, account = _film(
            _commanded(opened.task.for_evaluation(), arguments), opened.saved.policy, seed, kind, arguments
        )

    from dpi_cli.files import write_atomically

    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, content)
    print(f"Wrote {out}: {account}.")
    return 0


def _command(text: str) -> tuple[str, list[float]]:
    name, _, numbers = text.partition("=")
    with contextlib.suppress(ValueError):
        if all(map(math.isfinite, values := [float(word) for word in numbers.strip("[]").split(",")])):
            return name.removeprefix("command."), values
    raise argparse.ArgumentTypeError(f"'{text}' is not NAME=NUMBER or NAME=X,Y,Z")


def _commanded(task: Task, arguments: argparse.Namespace) -> Task:
    from dpi_cli.tasks.language.task import LanguageTask

    if isinstance(task, LanguageTask) and task.commands:
        return task.commanded(dict(arguments.command))
    if arguments.command:
        raise UserError("This run's task has no commands. Drop --command.")
    return task


def _film(task: Task, policy: Policy, seed: int, kind: str, arguments: argparse.Namespace) -> tuple[bytes, str]:
    import numpy as np

    from dpi_cli.analysis import film, video

    episode = film.run_episode(task, policy, seed)
    steps, stride = len(episode.actions), episode.frame_stride()
    last = min(steps, arguments.steps or steps)
    stills = sorted(set(np.linspace(0, last, video.SHEET_PICTURES, dtype=int).tolist()))
    times = stills if kind == ".png" else range(0, last + 1, stride)
    width, height = arguments.width // 2 * 2, arguments.width * 3 // 8 * 2
    if kind == ".gif" and len(times) * width * height > MOST_GIF_PIXELS:
        raise UserError(f"{len(times):,} frames of this size are too many for a GIF. Write an MP4, or give --steps.")

    pictures = film.pictures(task, episode, times, (width, height), arguments.camera)
    if kind == ".png":
        content = video.encode_sheet(pictures, [f"step {time}" for time in times])
    else:
        content = (video.encode_mp4 if kind == ".mp4" else video.encode_gif)(pictures, stride * episode.period)
    score = f"return {-episode.cost:.4g}" if task.spec.has_reward else f"cost {episode.cost:.4g}"
    return content, f"{len(times)} frames of an episode of {steps} steps, {score}"
