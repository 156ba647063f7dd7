"""Write a run's policy as a controller that needs neither JAX nor dpi.

  numpy  one Python file that needs only NumPy
  onnx   a graph from a batch of float32 observations to actions (needs the onnx extra)
  c      one C99 file that allocates nothing

What is written is first run against the policy on 1,000 observations.
"""

import argparse
from pathlib import Path

from dpi_cli.cli.run_arguments import add_run_arguments
from dpi_cli.errors import UserError

SUFFIXES = {"numpy": ".py", "onnx": ".onnx", "c": ".c"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser, builds_environment=False)
    parser.add_argument("--format", choices=list(SUFFIXES), help="default: what the ending of --out says, or numpy")
    parser.add_argument("--out", metavar="FILE", help="default: controller.py, .onnx or .c in the run directory")


def run(arguments: argparse.Namespace) -> int:
    from dpi_cli.runs.directory import RunDirectory

    directory = RunDirectory.open(arguments.run)
    implied = {suffix: name for name, suffix in SUFFIXES.items()}.get(Path(arguments.out or "").suffix.lower())
    format = arguments.format or implied or "numpy"
    out = Path(arguments.out or directory.path / f"controller{SUFFIXES[format]}").expanduser()
    if out.is_dir() or implied not in (None, format) or out.suffix in (".safetensors", ".yaml", ".json", ".jsonl"):
        raise UserError(f"{out} is no name for the format {format}. End --out with {SUFFIXES[format]}.")

    from dpi_cli.export.checked import OBSERVATIONS, export
    from dpi_cli.files import write_atomically
    from dpi_cli.policies.storage import load_policy

    saved = load_policy(directory.policy_path(arguments.best))
    content, difference = export(saved, format)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, content)
    period = f"every {saved.control_period:g} s" if saved.control_period else "at an unknown period"
    print(f"Wrote {out}: it takes {len(saved.observation_names)} inputs {period}.")
    if difference is None:
        print("It was not checked against the policy: there is no C compiler. Install one, or set CC.")
    else:
        print(f"On {OBSERVATIONS:,} observations its actions are within {difference:.1g} of the policy's.")
    return 0
