"""Where does AggreVaTeD-VI beat CPI? Prints the tables of docs/garnet.md."""

import argparse
import itertools
from collections.abc import Sequence

import numpy as np
import scipy.stats

from dpi_cli.cli.compose import run_settings
from dpi_cli.runtime import configure_jax

TUNING_SEEDS, REPORTED_SEEDS = (100, 101), range(10)
ITERATIONS = 20
STEPS = ("0.1", "0.3", "1", "line_search")
CANDIDATES = {
    "cpi": [(f"algo.step={step}",) for step in (*STEPS, "0.2", "0.5", "0.7", "0.85")],
    "aggrevated_vi": [(f"algo.step={step}", f"algo.expert_kl={kl}") for step in STEPS for kl in (0.1, 1)],
}
"""Each gets eight tries in every regime."""


def gaps(words: Sequence[str], seeds: Sequence[int]) -> np.ndarray:
    """By seed and iteration, the percentage of the first policy's distance from the optimum that is left."""
    from dpi_cli.runs.loop import train_in_memory

    words = "env=garnet", f"iterations={ITERATIONS}", "steps=1000000", *words
    runs = [train_in_memory(run_settings([*words, f"seed={seed}"])).rows for seed in seeds]
    above = np.array([[row["eval_cost"] - row["eval_optimum"] for row in rows] for rows in runs])
    return 100 * above[:, 1:] / above[:, :1]


def paired(differences: np.ndarray) -> str:
    low, high = scipy.stats.ttest_1samp(differences, 0).confidence_interval()
    return f"{differences.mean():+.1f} ({low:+.1f}, {high:+.1f})"


def compare(regime: Sequence[str], settings: dict[str, Sequence[str]]) -> str:
    cpi, dual = (gaps([*regime, f"algo={name}", *words], REPORTED_SEEDS) for name, words in settings.items())
    chosen = [", ".join(word.partition("=")[2] for word in words) for words in settings.values()]
    scores = f"{cpi.mean():.1f}", paired((dual - cpi).mean(1)), f"{cpi[:, -1].mean():.1f}", paired((dual - cpi)[:, -1])
    return f"| {' | '.join([*(word.partition('=')[2] for word in regime), *chosen, *scores])} |"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    configure_jax()
    print("| features | discount | episodes | CPI step | VI step, KL | CPI mean | VI - CPI | CPI last | VI - CPI |")
    for features, discount, episodes in itertools.product(("binary", "one_hot"), (0.9, 0.99), (20, 200)):
        regime = f"algo.features={features}", f"env.discount={discount}", f"algo.episodes={episodes}"
        best = {
            name: min(options, key=lambda words: gaps([*regime, f"algo={name}", *words], TUNING_SEEDS).mean())
            for name, options in CANDIDATES.items()
        }
        print(compare(regime, best), flush=True)
    print("\nAt the default step and trust region:")
    for features in ("binary", "one_hot"):
        regime = f"algo.features={features}", "env.discount=0.99", "algo.episodes=20"
        print(compare(regime, {name: options[0] for name, options in CANDIDATES.items()}), flush=True)


if __name__ == "__main__":
    main()
