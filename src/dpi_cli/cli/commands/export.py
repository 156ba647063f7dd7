"""Write a run's policy as a controller that needs neither JAX nor dpi.

  numpy  one Python file that needs only NumPy
  onnx   a graph from a batch of float32 observations to actions (needs the onnx extra)
  c      one C99 file that allocates nothing

It is first run against the policy on 1,000 observations, and drives a MuJoCo model for an episode.
"""

import argparse
import contextlib
from pathlib import Path

from dpi_cli.cli.run_arguments import add_run_arguments, load_named_policy
from dpi_cli.errors import UserError

SUFFIXES = {"numpy": ".py", "onnx": ".onnx", "c": ".c"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser, builds_environment=False)
    parser.add_argument("--format", choices=list(SUFFIXES), help="default: what the ending of --out says, or numpy")
    parser.add_argument(
        "--out", metavar="FILE", help="default: controller.py (or next_trial.py), .onnx or .c in the run directory"
    )
    parser.add_argument("--explore", action="store_true", help="add noise to the actions, for the next trial")


def run(arguments: argparse.Namespace) -> int:
    implied = {suffix: name for name, suffix in SUFFIXES.items()}.get(Path(arguments.out or "").suffix.lower())
    format, stem = arguments.format or implied or "numpy", "next_trial" if arguments.explore else "controller"
    out = Path(arguments.out or Path(arguments.run, f"{stem}{SUFFIXES[format]}")).expanduser()
    if out.is_dir() or implied not in (None, format) or out.suffix in (".safetensors", ".yaml", ".json", ".jsonl"):
        raise UserError(f"{out} is no name for the format {format}. End --out with {SUFFIXES[format]}.")
    directory, saved = load_named_policy(arguments)

    from dpi_cli.analysis.opened_run import open_run
    from dpi_cli.export.checked import OBSERVATIONS, export
    from dpi_cli.files import write_atomically
    from dpi_cli.tasks.mujoco.settings import MJCF_SCHEMA

    with contextlib.ExitStack() as stack:
        task, environment = None, directory.config().get("env", {})
        # Only a model file under a cost in YAML is certain to run none of the user's code, and to drive no hardware.
        if environment.get("schema") == MJCF_SCHEMA and not isinstance(environment.get("cost"), str):
            with contextlib.suppress(UserError):  # the model may have changed, or be elsewhere
                task = stack.enter_context(open_run(directory, saved)).task
        content, deployment, difference, simulated_steps = export(saved, format, task, arguments.explore)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, content)
    period = f"every {saved.control_period:g} s" if saved.control_period else "at an unknown period"
    memory = " It has memory, so reset it before each episode." * bool(deployment.state_size)
    print(f"Wrote {out}: it takes {len(deployment.input_names)} inputs {period}.{memory}")
    if arguments.explore:
        print("It adds noise to its actions. Log them as it gives them, and export without --explore for use.")
    if difference is None:
        print("It was not checked against the policy: there is no C compiler. Install one, or set CC.")
    else:
        driven = f", and driving the model for {simulated_steps:,} steps," * bool(simulated_steps)
        print(f"On {OBSERVATIONS:,} observations{driven} its actions are within {difference:.1g} of the policy's.")
    return 0
