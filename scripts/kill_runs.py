"""Stop runs and sweeps at random moments, repeat their commands, and compare the results with unbroken ones."""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dpi_cli.runs.directory import RunDirectory

ALWAYS_SAVING = (
    "import sys; from dpi_cli.runtime import configure_jax; configure_jax();"
    "from dpi_cli.runs import store; store.CHECKPOINT_SECONDS = 0;"
    "from dpi_cli.cli.main import main; sys.exit(main())"
)
"""`dpi` with a checkpoint after every iteration, so that many kills land in a write."""
CASES = (
    "env=cartpole algo=aggrevated_ilqg iterations=80",
    "env=gym env.id=Hopper-v5 algo=trpo_gae algo.lane_steps=50 eval.episodes=2 eval.every=2000 iterations=50",
    "env=gym env.id=Pendulum-v1 algo=aggrevated_neural algo.updates=2 algo.model.updates=2 iterations=40",
    "env=helicopter_hover algo=dagger iterations=15",
    "env=garnet algo=aggrevated_vi iterations=40",
    "-m env=cartpole algo=aggrevated_ilqg iterations=40 seed=0,1,2,3",
    "-m env=cartpole algo=aggrevated_ilqg iterations=40 seed=0,1,2,3 hydra/launcher=joblib",
)
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
EARLY_SHARE = 0.2
"""Of the stops, those timed from the start of the process. The others are timed from its first line of output."""


def launch(words: str, out: Path) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-u", "-c", ALWAYS_SAVING, "train", *words.split(), f"out={out}"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True)


def run_whole(words: str, out: Path) -> tuple[float, float]:
    """The seconds before its first line of output, and after it."""
    began, process = time.monotonic(), launch(words, out)
    assert process.stdout
    first, speaking = process.stdout.readline(), time.monotonic()
    output = first + process.communicate()[0]
    if process.returncode:
        sys.exit(f"dpi train {words} failed:\n{output.decode()}")
    return speaking - began, time.monotonic() - speaking


def stop_once(words: str, out: Path, seconds: tuple[float, float], chance: random.Random) -> bool:
    """False if the command ended first."""
    process, early = launch(words, out), chance.random() < EARLY_SHARE
    assert process.stdout
    if not early:
        process.stdout.readline()
    with contextlib.suppress(subprocess.TimeoutExpired):
        output = process.communicate(timeout=chance.uniform(0, seconds[not early]))[0]
        if process.returncode:
            sys.exit(f"dpi train {words} failed when repeated:\n{output.decode()}")
        return False
    chance.choice((os.kill, os.killpg))(process.pid, chance.choice(SIGNALS))
    process.communicate()
    return True


def outcome(parent: Path) -> dict[Path, object]:
    """All that must not depend on stops: the status, the rows without their times, and both policies."""
    runs = [RunDirectory.open(path.parent) for path in parent.rglob("config.yaml")]
    return {
        run.path.relative_to(parent): (
            run.summary()["status"],
            [row | {"seconds": None, "compile_seconds": None} for row in run.rows()],
            [run.policy_path(best).read_bytes() for best in (False, True)],
        )
        for run in runs
    }


def check(words: str, stops: int, scratch: Path, chance: random.Random) -> None:
    run_whole(words, scratch / "compiling")
    seconds, made, repeats = run_whole(words, scratch / "whole"), 0, 0
    while made < stops:
        out = scratch / str(repeats := repeats + 1)
        while made < stops and stop_once(words, out, seconds, chance):
            made += 1
            if {RunDirectory(path.parent).summary().get("status") for path in out.rglob("config.yaml")} == {"finished"}:
                break
        run_whole(words, out)
        if outcome(out) != outcome(scratch / "whole"):
            sys.exit(f"dpi train {words} gave another result after it was stopped.")
    print(f"{stops} stops over {repeats} repeats changed nothing: {words}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", type=int, default=15, help=f"for each of the {len(CASES)} commands")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    for words in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            check(words, arguments.stops, Path(scratch), chance)


if __name__ == "__main__":
    main()
