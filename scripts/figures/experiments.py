"""What each panel runs. Everything not named here is the pair's default, from configs/tuned."""

from typing import NamedTuple

METHOD, NETWORK, NEURAL, TRPO = "AggreVaTeD-iLQG", "with a network model", "aggrevated_neural", "TRPO-GAE"
VALUE_ITERATION, CPI, NON_ROBUST = "AggreVaTeD-VI", "CPI", "non-robust"
ONE_HOT = ", one-hot"

ALGORITHMS = {
    METHOD: "algo=aggrevated_ilqg algo.model=linear",
    TRPO: "algo=trpo_gae",
    NETWORK: "algo=aggrevated_ilqg algo.model=network",
    NEURAL: "algo=aggrevated_neural",
}
COMPILE_SECONDS = {METHOD: 12, TRPO: 8, NETWORK: 14, NEURAL: 25, NON_ROBUST: 12}
FAST_SECONDS = 5


class Preset(NamedTuple):
    seeds: int
    mdps: int
    length: float
    """Times the budgets below."""


PRESETS = {"quick": Preset(2, 2, 0.5), "standard": Preset(5, 5, 1), "paper": Preset(20, 10, 4)}


class Line(NamedTuple):
    label: str
    words: str
    seconds: float
    """Of one core for one seed, once compiled: measured, for the time estimate."""
    steps: int | None = None
    """None where `words` fix the length."""
    exact: bool = False
    """Nothing is random, so one seed is all there is."""
    paper_only: bool = False


class PanelPlan(NamedTuple):
    title: str
    lines: list[Line]
    metric: str = "eval_cost"


def _continuous(title: str, environment: str, *budgets: tuple[int, float]) -> PanelPlan:
    """(steps, seconds) for each of `ALGORITHMS`."""
    pairs = zip(ALGORITHMS.items(), budgets, strict=True)
    lines = [Line(label, f"env={environment} {words}", seconds, steps) for (label, words), (steps, seconds) in pairs]
    return PanelPlan(title, lines)


def _robust(title: str, environment: str, *budgets: tuple[int, float]) -> PanelPlan:
    """(steps, seconds) for each of `ALGORITHMS`, then for the non-robust control."""
    lines = _continuous(title, f"{environment} variants=robust", *budgets[:-1]).lines
    lines = [line._replace(paper_only=line.label in (NETWORK, NEURAL)) for line in lines]
    steps, seconds = budgets[-1]
    control = Line(NON_ROBUST, f"env={environment} variants=non_robust {ALGORITHMS[METHOD]}", seconds, steps)
    return PanelPlan(title, [*lines, control], "test_cost")


# Each has the step that did best on the tuning seeds: see docs/garnet.md.
GARNET = [
    Line(label, f"env=garnet iterations=20 algo={name} algo.features={features} algo.step={step}", 0.7)
    for label, name, features, step in (
        (VALUE_ITERATION, "aggrevated_vi", "binary", "line_search"),
        (CPI, "cpi", "binary", "line_search"),
        (VALUE_ITERATION + ONE_HOT, "aggrevated_vi", "one_hot", 1),
        (CPI + ONE_HOT, "cpi", "one_hot", 0.85),
    )
]
FIGURE_1 = [
    PanelPlan("(a) Discrete MDPs", GARNET),
    _continuous("(b) Cartpole", "cartpole", (50_000, 2.5), (200_000, 4), (24_000, 5), (10_000, 12)),
    _continuous("(c) Helicopter hover", "helicopter_hover", (50_000, 4), (400_000, 5), (30_000, 6), (8_000, 14)),
    _continuous("(d) Helicopter funnel", "helicopter_funnel", (240_000, 11), (800_000, 10), (80_000, 10), (8_000, 14)),
    _continuous("(e) Swimmer", "swimmer", (45_000, 8), (60_000, 12), (45_000, 10), (15_000, 22)),
    _continuous("(f) Hopper", "hopper", (40_000, 15), (50_000, 18), (40_000, 19), (20_000, 32)),
    _continuous("(g) Half-cheetah", "half_cheetah", (48_000, 7), (80_000, 8), (48_000, 16), (8_000, 15)),
]
FIGURE_2 = [
    _robust("(a) Cartpole", "cartpole", (140_000, 3), (420_000, 5), (140_000, 25), (14_000, 20), (70_000, 3)),
    _robust(
        "(b) Helicopter funnel",
        "helicopter_funnel",
        *((420_000, 19), (560_000, 7), (280_000, 35), (14_000, 20), (240_000, 11)),
    ),
]

ROUNDS = 64
UNSTABLE = 2
BOUNDED = (0.25, 0.5, 0.75)
THETAS = (*BOUNDED, 1.25, 1.5, UNSTABLE)
MIXING_RATES = (0, 0.25, 0.5, 0.6, 0.75)
WEIGHTS = (0, 0.5, 1, 3, "auto")
GROWTH_RATES = (0, 0.5, 1)
NOISY_THETA = 0.5


def _two_stage(label: str, theta: float, mixing: float = 0, weight: float | str = 0, rounds: int = ROUNDS) -> Line:
    words = f"env.theta={theta} algo.mixing={mixing} algo.regularization={weight} iterations={rounds}"
    return Line(label, f"env=two_stage algo=aggrevate algo.memory=20000 {words}", 1, exact=True)


def _noisy(growth: float) -> Line:
    line = _two_stage(f"r = {growth}", NOISY_THETA, rounds=32)
    return line._replace(words=f"{line.words} env.noise=1 algo.episodes=1 algo.growth={growth}", exact=False)


AGGREGATION = [
    PanelPlan("(a) Divergence (section 4)", [_two_stage(f"θ = {theta}", theta) for theta in (10, UNSTABLE, 1.25, 0.5)]),
    PanelPlan("(b) The bound of Theorem 2 (dashed)", [_two_stage(f"θ = {theta}", theta) for theta in BOUNDED]),
    PanelPlan("(c) The rate (Theorems 2 and 3)", [_two_stage(f"θ = {theta}", theta) for theta in THETAS]),
    PanelPlan(f"(d) Mixing, θ = {UNSTABLE} (Lemma 2)", [_two_stage(f"q = {q}", UNSTABLE, q) for q in MIXING_RATES]),
    PanelPlan(
        f"(e) Regularisation, θ = {UNSTABLE} (Corollary 2)",
        [_two_stage(f"λ = {weight}", UNSTABLE, weight=weight) for weight in WEIGHTS],
    ),
    PanelPlan(f"(f) n^r samples, θ = {NOISY_THETA} (Theorem 4)", [_noisy(rate) for rate in GROWTH_RATES], "eval_x"),
]

FIGURES = {"figure1": FIGURE_1, "figure2": FIGURE_2, "aggregation": AGGREGATION}
