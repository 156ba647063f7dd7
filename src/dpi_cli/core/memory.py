"""Refusing a size that cannot fit, before anything is allocated."""

import contextlib
import os
import resource
from collections.abc import Sequence
from pathlib import Path

from dpi_cli.core.rollouts import Plan
from dpi_cli.core.task import TaskSpec
from dpi_cli.errors import UserError

BYTES_PER_NUMBER = 4
BATCH_COPIES = 6
"""A batch is copied as it is transposed, masked and learned from."""
TRAINING_COPIES = 10
"""Of a network's weights and activations: gradients, moments, trial steps."""
BATCH_SETTINGS = "env.horizon, eval.episodes, or the algorithm's episodes or parallel environments (algo.lanes)"


def require_memory(numbers: float, purpose: str, settings: str) -> None:
    needed, available = BYTES_PER_NUMBER * numbers, available_bytes()
    if needed > available:
        raise UserError(
            f"{purpose} would need about {needed / 1e9:,.1f} GB, and this process may use {available / 1e9:.1f} GB. "
            f"Lower {settings}."
        )


def available_bytes() -> int:
    """The least of the machine's memory, the limits of `ulimit -v` and `ulimit -d`, and a container's limit."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limit for limit in limits if limit != resource.RLIM_INFINITY)


def training_numbers(hidden: Sequence[int], rows: float) -> float:
    """What a network needs while it learns from `rows` samples at once."""
    return TRAINING_COPIES * sum(width * (width + rows) for width in hidden)


def require_room_for_batch(spec: TaskSpec, plan: Plan, variants: int, numbers_per_env: float = 0) -> None:
    step = 2 * (spec.observation_size + spec.action_size + 1)
    per_env = BATCH_COPIES * plan.length * step + numbers_per_env
    require_memory(variants * plan.envs * per_env, "One batch of episodes", BATCH_SETTINGS)
