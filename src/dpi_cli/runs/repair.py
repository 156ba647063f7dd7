"""Noticing a run's damaged files, and restoring them from the copies in its checkpoint."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from dpi_cli.errors import UserError
from dpi_cli.files import write_atomically
from dpi_cli.networks.tensors import DIGEST, read_tensors
from dpi_cli.runs.checkpoints import Checkpoint, Checkpoints
from dpi_cli.runs.directory import DamagedFileError, RunDirectory


def repair(run: RunDirectory, announce: Callable[[str], None]) -> list[Path]:
    """Restore what can be restored without training, and give the files that are still damaged or missing."""
    if not damaged_files(run):
        return []
    # A run that is being trained is left to its own process, and a read-only one as it is.
    with contextlib.suppress(UserError, PermissionError), run.locked():
        copies = _copies(run)
        # A kill can come between the writing of the rows and of the summary, so the two may not match.
        for path in [*damaged_files(run), run.summary_path]:
            needed = {path, run.metrics_path} if path == run.summary_path else {path}
            if path.name in copies and needed.intersection(damaged_files(run)) and _differs(path, copies):
                problem = "damaged" if path.exists() else "missing"
                write_atomically(path, copies[path.name])
                announce(f"{path} was {problem}. It is restored from the checkpoint.")
    return damaged_files(run)


def damaged_files(run: RunDirectory) -> list[Path]:
    """Those of the metrics, the policies and the summary that are damaged or missing."""
    headers = _policy_headers(run)
    undigested = [path for path, header in headers.items() if header and DIGEST not in header]
    copies = _copies(run) if undigested else {}
    damaged = [path for path in headers if not headers[path] or (path in undigested and _differs(path, copies))]
    try:
        is_whole = bool(run.rows())
    except DamagedFileError:
        is_whole = False
    return damaged + [run.metrics_path] * (not is_whole) + [run.summary_path] * (not run.summary_if_whole())


def iteration_reached(run: RunDirectory) -> int:
    """The latest iteration that the summary or a policy is of, or -1."""
    records = [run.summary_if_whole(), *_policy_headers(run).values()]
    return max((record["iteration"] for record in records if isinstance(record.get("iteration"), int)), default=-1)


def _differs(path: Path, copies: dict[str, bytes]) -> bool:
    return path.name in copies and not (path.is_file() and path.read_bytes() == copies[path.name])


def _policy_headers(run: RunDirectory) -> dict[Path, dict[str, Any]]:
    """Empty for a file that cannot be read."""
    headers: dict[Path, dict[str, Any]] = {run.policy_path(best): {} for best in (False, True)}
    for path in headers:
        with contextlib.suppress(FileNotFoundError, ValueError):
            headers[path] = read_tensors(path)[1]
    return headers


def _copies(run: RunDirectory) -> dict[str, bytes]:
    """None if the checkpoint is behind the files, since they would replace a policy with an earlier one."""
    if (checkpoint := Checkpoints(run.checkpoints_path).newest()) is None:
        return {}
    if not checkpoint.copies:
        return _policies_of_format_1(run, checkpoint)
    is_current = json.loads(checkpoint.copies[run.summary_path.name])["iteration"] >= iteration_reached(run)
    return checkpoint.copies if is_current else {}


def _policies_of_format_1(run: RunDirectory, checkpoint: Checkpoint) -> dict[str, bytes]:
    """The policy files as format version 1 wrote them, made again from the learner's state."""
    headers, summary, iteration = _policy_headers(run), run.summary_if_whole(), checkpoint.notes["row"]["iteration"]
    header = next((header for header in headers.values() if header and DIGEST not in header), None)
    if header is None or not summary or (iteration < iteration_reached(run) and summary["status"] != "diverged"):
        return {}
    best = _under("best_policy.", checkpoint.arrays)
    by_iteration = {checkpoint.notes["best_iteration"]: best}
    if last := _last_policy_of_format_1(run.config()["algo"]["schema"], checkpoint.arrays, best):
        by_iteration[iteration] = last
    copies = {}
    for path, expected in zip(headers, (iteration, summary.get("best_iteration")), strict=True):
        if expected in by_iteration and headers[path].get("iteration", expected) == expected:
            arrays = {
                name.replace("action_transform.", "actuator."): np.asarray(array, order="C")
                for name, array in by_iteration[expected].items()
            }
            copies[path.name] = safetensors.numpy.save(arrays, {"dpi": json.dumps(header | {"iteration": expected})})
    return copies


def _last_policy_of_format_1(
    schema: str, arrays: dict[str, np.ndarray], like: dict[str, np.ndarray]
) -> dict[str, np.ndarray] | None:
    """None for a user's algorithm, since only its code knows where in the state its policy lies."""
    prefix = {
        "dpi_cli.algorithms.tabular.settings": "state.policy.",
        "dpi_cli.algorithms.ilqg.settings": "state.policy.controller.",
        "dpi_cli.algorithms.imitation.settings": "state.controller.",
        "dpi_cli.algorithms.neural.settings": "state.",
        "dpi_cli.algorithms.trpo.settings": "state.policy.controller.",
    }.get(schema.partition(":")[0])
    if prefix is None:
        return None
    state = _under(prefix, arrays) | _under("state.deployed.", arrays, "network.")
    # The neural method's last layer also gives the noise, which a saved policy leaves out.
    return {name: state[name][tuple(map(slice, array.shape))] for name, array in like.items()}


def _under(prefix: str, arrays: dict[str, np.ndarray], renamed: str = "") -> dict[str, np.ndarray]:
    return {renamed + name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
