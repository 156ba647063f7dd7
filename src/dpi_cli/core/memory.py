"""Refusing a size that cannot fit, before anything is allocated."""

import os
from collections.abc import Sequence

from dpi_cli.core.rollouts import Plan
from dpi_cli.core.task import TaskSpec
from dpi_cli.errors import UserError

BYTES_PER_NUMBER = 4
BATCH_COPIES = 6
"""A batch is copied as it is transposed, masked and learned from."""
TRAINING_COPIES = 10
"""Of a network's weights and activations: gradients, moments, trial steps."""
BATCH_SETTINGS = "env.horizon, eval.episodes, or the algorithm's episodes or lanes"


def require_memory(numbers: float, purpose: str, settings: str) -> None:
    needed, available = BYTES_PER_NUMBER * numbers, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > available:
        raise UserError(
            f"{purpose} would need about {needed / 1e9:,.0f} GB, and this machine has {available / 1e9:.0f} GB. "
            f"Lower {settings}."
        )


def training_numbers(hidden: Sequence[int], rows: float) -> float:
    """What a network needs while it learns from `rows` samples at once."""
    return TRAINING_COPIES * sum(width * (width + rows) for width in hidden)


def require_room_for_batch(spec: TaskSpec, plan: Plan, variants: int, numbers_per_lane: float = 0) -> None:
    step = 2 * (spec.observation_size + spec.action_size + 1)
    lane = BATCH_COPIES * plan.length * step + numbers_per_lane
    require_memory(variants * plan.envs * lane, "One batch of episodes", BATCH_SETTINGS)
