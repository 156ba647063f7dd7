"""Write a run's policy as a controller that needs neither JAX nor dpi."""

import argparse
from pathlib import Path

from dpi_cli.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run directory")
    parser.add_argument("--format", choices=["numpy"], default="numpy", help="one Python file that needs only NumPy")
    parser.add_argument("--out", metavar="FILE", help="default: controller.py in the run directory")
    parser.add_argument("--best", action="store_true", help="the best policy of the run, not the last")


def run(arguments: argparse.Namespace) -> int:
    from dpi_cli.records.run_directory import RunDirectory

    directory = RunDirectory.open(arguments.run)

    from dpi_cli.export.numpy_source import numpy_source
    from dpi_cli.policies.controller import Controller
    from dpi_cli.policies.storage import load_policy
    from dpi_cli.records.files import write_atomically

    saved = load_policy(directory.policy_path(arguments.best))
    if not isinstance(saved.policy, Controller):
        raise UserError("Only a network policy can be exported. This run's is in policy.safetensors.")
    out = Path(arguments.out).expanduser() if arguments.out else directory.path / "controller.py"
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, numpy_source(saved, saved.policy).encode())
    print(f"Wrote {out}")
    return 0
