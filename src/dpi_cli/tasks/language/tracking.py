"""How closely commands are followed, in the commands' own units."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dpi_cli.core.rollouts import Rollouts
from dpi_cli.settings.known_cost import CostTerm
from dpi_cli.tasks.known_cost import term_residuals
from dpi_cli.tasks.names import Names


class Tracked(NamedTuple):
    to_error: Float[np.ndarray, "state entry"]
    command: list[int]


def tracked_terms(terms: Mapping[str, CostTerm], names: Names, actions: int) -> dict[str, Tracked]:
    """The first term that has each command as its target, under the name of its metric."""
    tracked: dict[str, Tracked] = {}
    for name, term in terms.items():
        if isinstance(term.target, str) and term.target.startswith("command.") and not term.keep_out:
            to_error = term_residuals(name, term, names, actions)[0].projection[:, :-actions].T
            metric = f"{term.target.removeprefix('command.').replace('.', '_')}_error"
            tracked.setdefault(metric, Tracked(to_error, names.indices([term.target], "command")))
    return tracked


def tracking_errors(tracked: Mapping[str, Tracked], episodes: Rollouts) -> dict[str, float]:
    """The length of the mean error over the second half of each stretch with one command, averaged over time.

    That leaves out the response to a new command and a gait's sway. Along a moving path each step is a stretch.
    """
    valid = np.asarray(episodes.valid).reshape(-1, episodes.valid.shape[-1])
    reached = np.asarray(episodes.next_observations).reshape(*valid.shape, -1)
    metrics = {}
    for metric, (to_error, command) in tracked.items():
        errors, lengths = [], []
        for states in (states[steps] for states, steps in zip(reached, valid, strict=True) if steps.any()):
            changes = np.flatnonzero(np.diff(states[:, command], axis=0).any(1)) + 1
            for stretch in np.split(states @ to_error, changes):
                errors.append(np.linalg.norm(stretch[len(stretch) // 2 :].mean(0)))
                lengths.append(len(stretch))
        metrics[metric] = float(np.average(errors, weights=lengths))
    return metrics
