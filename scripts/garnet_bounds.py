"""Theorems 3.1 to 3.3 of Dual Policy Iteration on small Garnet problems, where every term is computed exactly.

Draws the figure of docs/reproduction.md, and prints how often each bound holds.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from figures.layout import grid
from matplotlib.axes import Axes

from dpi_cli.cli.compose import run_settings
from dpi_cli.cli.output_files import save
from dpi_cli.reports.plots import COLORS, encode_figure
from dpi_cli.runtime import configure_jax

PROBLEM = ("env=garnet", "env.states=50", "env.discount=0.9")
RADIUS, SAMPLES, ITERATIONS = 0.1, 1000, 20
"""Both trust regions and the model's samples, in the panels that do not vary them."""
RADII, SAMPLE_COUNTS = np.geomspace(1e-3, 1, 13), np.geomspace(30, 300_000, 13).astype(int)
TOLERANCE = 1e-9


class DenseMdp(NamedTuple):
    """Episodes start in a uniformly random state. A policy has axes (state, action)."""

    transitions: np.ndarray
    """With axes (state, action, next state)."""
    costs: np.ndarray
    discount: float

    def values(self, policy: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self._bellman_matrix(policy), (policy * self.costs).sum(1))

    def cost(self, policy: np.ndarray) -> float:
        return self.values(policy).mean()

    def visitation(self, policy: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self._bellman_matrix(policy).T, np.full(len(policy), (1 - self.discount) / len(policy)))

    def disadvantages(self, policy: np.ndarray) -> np.ndarray:
        values = self.values(policy)
        return self.costs + self.discount * self.transitions @ values - values[:, None]

    def _bellman_matrix(self, policy: np.ndarray) -> np.ndarray:
        return np.eye(len(policy)) - self.discount * np.einsum("sa,san->sn", policy, self.transitions)


def garnet(instance: int) -> DenseMdp:
    from dpi_cli.tasks.builtin.garnet import draw_mdp

    successors, probabilities, costs, discount = map(np.asarray, draw_mdp(run_settings(PROBLEM).env, instance))
    transitions = np.einsum("ksa,ksan->san", probabilities, np.eye(len(costs))[successors])
    return DenseMdp(transitions, costs.astype(float), float(discount))


def _taken(masses: np.ndarray, gains: np.ndarray, budget: float) -> np.ndarray:
    """The share of each mass that a fractional knapsack takes along the last axis, largest gain first."""
    order = np.argsort(-gains, -1)
    ranked = np.take_along_axis(masses, order, -1)
    shares = np.clip((budget - ranked.cumsum(-1) + ranked) / np.maximum(ranked, 1e-300), 0, 1)
    return np.take_along_axis(shares, order.argsort(-1), -1)


def _moved(policy: np.ndarray, shares: np.ndarray, disadvantages: np.ndarray) -> np.ndarray:
    """With these shares of each action's probability given to the best action."""
    best = np.eye(policy.shape[1])[disadvantages.argmin(1)]
    return policy * (1 - shares) + best * (policy * shares).sum(1, keepdims=True)


def best_expert(mdp: DenseMdp, policy: np.ndarray, radius: float) -> np.ndarray:
    """Equation 8 by policy iteration, within a total variation of `radius` in every state, as in Lemma A.3."""
    expert = policy
    while True:
        disadvantages = mdp.disadvantages(expert)
        better = _moved(policy, _taken(policy, disadvantages, radius), disadvantages)
        if (better * disadvantages).sum(1).min() > -TOLERANCE * 1e-3:
            return expert
        expert = better


def best_update(policy: np.ndarray, visitation: np.ndarray, disadvantages: np.ndarray, radius: float) -> np.ndarray:
    """Equations 4 and 5 over all tables: the least mean disadvantage within a mean total variation of `radius`."""
    gains = disadvantages - disadvantages.min(1, keepdims=True)
    shares = _taken((visitation[:, None] * policy).ravel(), gains.ravel(), radius)
    return _moved(policy, shares.reshape(policy.shape), disadvantages)


def expert_bound(
    mdp: DenseMdp, policy: np.ndarray, radius: float, samples: int, generator: np.random.Generator
) -> dict[str, float]:
    """Theorem 3.1, with the constants of equation 36. There delta is an L1 distance, twice that of equation 11."""
    weights, discount = mdp.visitation(policy)[:, None] * policy, mdp.discount
    chances = weights[..., None] * mdp.transitions
    counts = generator.multinomial(samples, (chances / chances.sum()).ravel()).reshape(chances.shape)
    counts = np.where(counts.any(-1, keepdims=True), counts, 1)  # a pair that was never tried leads to a random state
    model = mdp._replace(transitions=counts / counts.sum(-1, keepdims=True))
    error = (weights * np.abs(model.transitions - mdp.transitions).sum(-1)).sum() / 2
    real, most = (mdp.cost(policy) - mdp.cost(best_expert(each, policy, radius)) for each in (model, mdp))
    slack = 2 * discount * error / (1 - discount) + 8 * discount * radius / (1 - discount) ** 2
    return {"error": error, "real": real, "with the true model": most, "bound": most - slack}


class Iteration(NamedTuple):
    """One exact iteration from `policy`, on the true model."""

    expert: np.ndarray
    updated: np.ndarray
    expert_gain: float
    """Delta."""
    disadvantage: float
    """The updated policy's against the expert, over the old policy's states."""
    largest_disadvantage: float
    """Epsilon."""

    @classmethod
    def of(cls, mdp: DenseMdp, policy: np.ndarray, expert_radius: float, radius: float) -> Iteration:
        expert, visitation = best_expert(mdp, policy, expert_radius), mdp.visitation(policy)
        updated = best_update(policy, visitation, disadvantages := mdp.disadvantages(expert), radius)
        by_state, gain = (updated * disadvantages).sum(1), mdp.cost(policy) - mdp.cost(expert)
        return cls(expert, updated, gain, visitation @ by_state, np.abs(by_state).max())


def update_bound(mdp: DenseMdp, policy: np.ndarray, radius: float) -> dict[str, float]:
    """Theorem 3.2 as printed, and as equation 38 proves it: with the disadvantage's sign, and a factor of 2."""
    step, horizon = Iteration.of(mdp, policy, RADIUS, radius), 1 / (1 - mdp.discount)
    drift = radius * step.largest_disadvantage * horizon**2
    return {
        "real": mdp.cost(policy) - mdp.cost(step.updated),
        "bound": step.expert_gain + abs(step.disadvantage) * horizon - drift,
        "corrected bound": step.expert_gain - step.disadvantage * horizon - 2 * drift,
    }


def optimality_bounds(mdp: DenseMdp, policy: np.ndarray) -> list[dict[str, float]]:
    """Theorem 3.3 in each iteration, with the least xi that meets its assumption."""
    optimal, horizon, rows = best_expert(mdp, policy, 1), 1 / (1 - mdp.discount), []
    mismatch = mdp.visitation(optimal).max() * len(policy)
    for _ in range(ITERATIONS):
        step = Iteration.of(mdp, policy, RADIUS, RADIUS)
        policy, progress = step.updated, max(abs(step.disadvantage), step.expert_gain)
        bound = mismatch * progress / RADIUS * (horizon**2 + horizon)
        rows.append({"real": mdp.cost(step.expert) - mdp.cost(optimal), "bound": bound})
    return rows


def measure(instance: int) -> list[list[dict[str, float]]]:
    """For each panel, its points. The first policy is uniform."""
    mdp, generator = garnet(instance), np.random.default_rng(instance)
    policy = np.full_like(mdp.costs, 1 / mdp.costs.shape[1])
    return [
        [expert_bound(mdp, policy, RADIUS, samples, generator) for samples in SAMPLE_COUNTS],
        [expert_bound(mdp, policy, radius, SAMPLES, generator) for radius in RADII],
        [update_bound(mdp, policy, radius) for radius in RADII],
        optimality_bounds(mdp, policy),
    ]


def draw(axes: Axes, positions: np.ndarray, lines: dict[str, np.ndarray]) -> None:
    """Each line has axes (problem, position)."""
    for (label, values), color in zip(lines.items(), COLORS, strict=False):
        style = "-" if label == "real" else "--" if "bound" in label else ":"
        axes.plot(positions, np.median(values, 0), style, color=color, label=label)
        axes.fill_between(positions, values.min(0), values.max(0), color=color, alpha=0.15, linewidth=0)
    axes.set_yscale("symlog", linthresh=0.01)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=7.5)


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=20)
    parser.add_argument("--out", type=Path, default=Path("figures/bounds.png"))
    arguments = parser.parse_args(words)
    configure_jax()
    figure, cells = grid(4, f"Theorems 3.1 to 3.3 on {arguments.problems} Garnet problems: median and range")
    panels = (
        ("(a) Theorem 3.1", None, "model's error δ", "J(policy) - J(expert)"),
        ("(b) Theorem 3.1", RADII, "expert's trust region \N{GREEK SMALL LETTER ALPHA}", "J(policy) - J(expert)"),
        ("(c) Theorem 3.2", RADII, "policy's trust region β", "J(policy) - J(next policy)"),
        ("(d) Theorem 3.3", np.arange(ITERATIONS), "iteration", "J(expert) - min J"),
    )
    results = zip(*map(measure, range(arguments.problems)), strict=True)
    for axes, (title, positions, across, upwards), problems in zip(cells, panels, results, strict=True):
        lines = {name: np.array([[row[name] for row in rows] for rows in problems]) for name in problems[0][0]}
        errors, is_upper = lines.pop("error", None), across == "iteration"
        draw(axes, np.median(errors, 0) if positions is None else positions, lines)
        axes.set(title=title, xlabel=across, ylabel=upwards, xscale="linear" if is_upper else "log")
        if positions is None:
            kept = np.median(lines["real"] / lines["with the true model"], 0)
            print(f"{title}: the expert keeps {kept.min():.0%} of its gain or more, by the median.")
        for name in [name for name in lines if "bound" in name]:
            holds = (lines["real"] - lines[name]) * (-1 if is_upper else 1) >= -TOLERANCE
            promise = "" if is_upper else f", and promises an improvement in {np.sum(lines[name] > 0)}"
            print(f"{title}: the {name} holds in {holds.sum()} of {holds.size} cases{promise}.")
    save(arguments.out, encode_figure(figure, arguments.out.suffix[1:]))


if __name__ == "__main__":
    main()
