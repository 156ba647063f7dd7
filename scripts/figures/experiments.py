"""What each panel runs. The papers' own lines are the files in configs/paper, and the others vary them."""

from typing import NamedTuple

METHOD, NETWORK, NEURAL, TRPO = "AggreVaTeD-iLQG", "with a network model", "aggrevated_neural", "TRPO-GAE"
VALUE_ITERATION, CPI, NON_ROBUST = "AggreVaTeD-VI", "CPI", "non-robust"
ONE_HOT = ", one-hot"

COMPILE_SECONDS = {METHOD: 12, TRPO: 8, NETWORK: 14, NEURAL: 25, NON_ROBUST: 12}
FAST_SECONDS = 5


class Preset(NamedTuple):
    seeds: int
    mdps: int
    length: float
    """Times each line's own budget."""


PRESETS = {"quick": Preset(2, 2, 0.5), "standard": Preset(5, 5, 1), "paper": Preset(20, 10, 4)}


class Line(NamedTuple):
    label: str
    words: str
    seconds: float
    """Of one core for one seed, once compiled: measured, for the time estimate."""
    scaled: bool = False
    """Whether a preset's length scales its `steps`."""
    exact: bool = False
    """Nothing is random, so one seed is all there is."""
    paper_only: bool = False


class PanelPlan(NamedTuple):
    title: str
    lines: list[Line]
    metric: str = "eval_cost"


def _continuous(title: str, panel: str, seconds: tuple[float, ...], network: int, neural: int) -> PanelPlan:
    """`seconds` is for each of the four lines. The last two numbers are the steps of the lines that the paper lacks."""
    words = {
        METHOD: f"+paper={panel}_method",
        TRPO: f"+paper={panel}_baseline",
        NETWORK: f"+paper={panel}_method algo.model=network steps={network}",
        NEURAL: f"+paper={panel}_baseline algo=aggrevated_neural steps={neural}",
    }
    return PanelPlan(title, [Line(*line, time, scaled=True) for line, time in zip(words.items(), seconds, strict=True)])


def _robust(title: str, panel: str, seconds: tuple[float, ...], network: int, neural: int) -> PanelPlan:
    """As `_continuous`, with a fifth line: the non-robust control."""
    lines = _continuous(title, panel, seconds[:-1], network, neural).lines
    lines = [line._replace(paper_only=line.label in (NETWORK, NEURAL)) for line in lines]
    control = Line(NON_ROBUST, f"+paper={panel}_non_robust", seconds[-1], scaled=True)
    return PanelPlan(title, [*lines, control], "test_cost")


# Each has the step that did best on the tuning seeds: see docs/garnet.md.
GARNET = [
    Line(VALUE_ITERATION, "+paper=figure1a_method", 0.7),
    Line(CPI, "+paper=figure1a_baseline", 0.7),
    Line(VALUE_ITERATION + ONE_HOT, "+paper=figure1a_method algo.features=one_hot algo.step=1", 0.7),
    Line(CPI + ONE_HOT, "+paper=figure1a_baseline algo.features=one_hot algo.step=0.85", 0.7),
]
FIGURE_1 = [
    PanelPlan("(a) Discrete MDPs", GARNET),
    _continuous("(b) Cartpole", "figure1b", (2.5, 4, 5, 12), network=24_000, neural=10_000),
    _continuous("(c) Helicopter hover", "figure1c", (4, 5, 6, 14), network=30_000, neural=8_000),
    _continuous("(d) Helicopter funnel", "figure1d", (11, 10, 10, 14), network=80_000, neural=8_000),
    _continuous("(e) Swimmer", "figure1e", (8, 12, 10, 22), network=45_000, neural=15_000),
    _continuous("(f) Hopper", "figure1f", (15, 18, 19, 32), network=40_000, neural=20_000),
    _continuous("(g) Half-cheetah", "figure1g", (7, 8, 16, 15), network=48_000, neural=8_000),
]
FIGURE_2 = [
    _robust("(a) Cartpole", "figure2a", (3, 5, 25, 20, 3), network=140_000, neural=14_000),
    _robust("(b) Helicopter funnel", "figure2b", (19, 7, 35, 20, 11), network=280_000, neural=14_000),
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
    return Line(label, f"+paper=aggregation {words}", 1, exact=True)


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
