"""The measurements of docs/plants.md. Every plant here is simulated. It needs `pip install tclab pcgym`.

    python scripts/bench_plants.py heater reactor tanks cart_pole_rig furuta_rig --seeds 0 1 2 3 4

A process gives one open-loop log. Each controller then follows the same set points on the true plant, and its error is
the mean absolute one, as a share of the set points' range. A rig is driven as hardware, one trial at a time.
"""

import argparse
import contextlib
import importlib.util
import io
import json
import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from dpi_cli.runtime import configure_jax

configure_jax()  # it also sets NumPy's threads, so it comes before that import

import numpy as np  # noqa: E402
import scipy.optimize  # noqa: E402
import yaml  # noqa: E402

EXAMPLES = Path(__file__).parent.parent / "examples" / "plants"
ROWS, SET_POINTS, STAGE, SETTLED = 2000, 6, 120, 20
DISTURBANCE = 0.1
"""Of each action's range, taken off the action in the disturbed test."""
MPC_HORIZON, ARX_ORDER = 30, 8
MOST_TRIALS, RIG_EPISODES, UPRIGHT = 10, 10, 0.2

Controller = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From the measurement, the set point and the true state to the action. All have a last axis for a batch."""


class Process(NamedTuple):
    step: Callable[[np.ndarray, np.ndarray], np.ndarray]
    start: list[float]
    measured: dict[str, int]
    """The state's entry for each sensor. The first ones follow set points."""
    noise: list[float]
    actions: dict[str, list[float]]
    set_points: list[list[float]]
    period: float
    mean_hold: int
    effort: float
    """The cost of moving an action by its whole range, against that of an error of the set points' range."""
    resolution: float = 0.0

    def measure(self, state: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        values = state[list(self.measured.values())] + generator.normal(0, self.noise)[:, None]
        return np.round(values / self.resolution) * self.resolution if self.resolution else values

    def outputs(self, state: np.ndarray) -> np.ndarray:
        return state[list(self.measured.values())[: len(self.set_points)]]

    @property
    def limits(self) -> np.ndarray:
        return np.array(list(self.actions.values()), float).T[..., None]

    @property
    def spans(self) -> np.ndarray:
        return np.diff(self.set_points)


def heater() -> Process:
    """Its sensor has tclab's noise and resolution, but rounds to the nearest count and not down."""
    with contextlib.redirect_stdout(io.StringIO()):
        lab = importlib.import_module("tclab").TCLabModel(synced=False)

    def step(state: np.ndarray, action: np.ndarray) -> np.ndarray:
        lab._H1, lab._H2, lab._T1, lab._T2 = state = state.copy()
        lab._Q1, lab.tlast = action[0], 0
        lab.update(5)
        return state

    return Process(step, [21] * 4, {"T1": 2}, [0.043], {"Q1": [0, 100]}, [[30, 60]], 5, 20, 1 / 9, 0.3223)


def _pcgym(name: str, period: float, substeps: int, inputs: Callable[[np.ndarray], np.ndarray]) -> Any:
    """pcgym's equations, under the classic Runge-Kutta method so that a batch can be integrated at once."""
    package: Any = importlib.util.find_spec("pcgym")
    model = runpy.run_path(str(Path(package.origin).with_name("model_classes.py")))[name](int_method="casadi")

    def step(state: np.ndarray, action: np.ndarray) -> np.ndarray:
        given, dt = inputs(action), period / substeps
        for _ in range(substeps):
            slopes = [np.zeros(())]
            for share in (0, 0.5, 0.5, 1):
                slopes.append(np.array(model(np.maximum(state + share * dt * slopes[-1], 0), given)))
            state = np.maximum(state + dt / 6 * (slopes[1] + 2 * slopes[2] + 2 * slopes[3] + slopes[4]), 0)
        return state

    return step


def reactor() -> Process:
    step = _pcgym("cstr", 0.25, 2, lambda action: np.vstack([action, 350 + 0 * action, 1 + 0 * action]))
    sensors = {"Ca": 0, "T": 1}
    return Process(step, [0.9268, 317.74], sensors, [3e-4, 0.05], {"Tc": [295, 302]}, [[0.86, 0.91]], 15, 12, 0.01)


def tanks() -> Process:
    """The two lower levels of the four tanks, whose response is not of minimum phase."""
    step, actions = _pcgym("four_tank", 10, 1, lambda action: action), {"v1": [0, 10], "v2": [0, 10]}
    set_points = [[0.08, 0.16], [0.1, 0.2]]
    return Process(step, [0.09, 0.107, 0.184, 0.094], {"h1": 0, "h2": 1}, [5e-4] * 2, actions, set_points, 10, 25, 0.01)


def open_loop_log(process: Process, generator: np.random.Generator) -> np.ndarray:
    """Random steps. About a sixth are to each limit."""
    state, (low, high), rows = np.array(process.start, float)[:, None], process.limits, []
    action = low
    for row in range(ROWS):
        drawn = low + (high - low) * generator.uniform(-0.25, 1.25, low.shape).clip(0, 1)
        action = np.where(generator.random(low.shape) < 1 / process.mean_hold, drawn, action)
        rows.append([row * process.period, *process.measure(state, generator)[:, 0], *action[:, 0]])
        state = process.step(state, action)
    return np.array(rows)


def closed_loop(process: Process, controller: Controller, seed: int, batch: int = 1, load: float = 0) -> np.ndarray:
    """The errors, with axes (set point, time, output, batch)."""
    generator, (low, high), errors = np.random.default_rng([seed, 1]), process.limits, []
    state = np.tile(np.array(process.start, float)[:, None], batch)
    for wanted in generator.uniform(*np.transpose(process.set_points), (SET_POINTS, len(process.spans)))[..., None]:
        for _ in range(STAGE):
            action = controller(process.measure(state, generator), wanted, state).clip(low, high)
            state = process.step(state, action - load * (high - low))
            errors.append((process.outputs(state) - wanted) / process.spans)
    return np.reshape(errors, (SET_POINTS, STAGE, -1, batch))


def pid(process: Process, parameters: np.ndarray, order: list[int], sign: float) -> Controller:
    """One loop for each output, with a set-point weight, a filtered derivative of the output, and back-calculation."""
    gain, integral_time, derivative_time, smoothing, weight, tracking = np.split(parameters, 6)
    gain, (low, high), size = sign * np.exp(gain), process.limits, len(order)
    memory: dict[str, Any] = {"integral": 0.0}

    def act(measured: np.ndarray, wanted: np.ndarray, state: np.ndarray) -> np.ndarray:
        origin = memory.setdefault("origin", measured[:size])
        output, target = (measured[:size] - origin) / process.spans, (wanted - origin) / process.spans
        slope = smoothing * (output - memory.setdefault("smoothed", output))
        memory["smoothed"] = memory["smoothed"] + slope
        share = gain * (weight * target - output - derivative_time * slope) + memory["integral"]
        memory["integral"] += gain / np.exp(integral_time) * (target - output) + tracking * (share.clip(0, 1) - share)
        return low + (high - low) * share.clip(0, 1)[order]

    return act


def best_pid(process: Process, seed: int) -> np.ndarray:
    """By differential evolution on the true plant and the very set points of the test. PI is a special case."""
    size, results = len(process.spans), []
    sign = np.sign(process.outputs(_after(process, 1) - _after(process, 0)).sum())
    bounds = np.repeat([(-4, 5), (0, 6), (0, 20), (0.05, 1), (0, 1.5), (0, 1)], size, 0)
    for order in {tuple(range(size)), tuple(reversed(range(size)))}:

        def errors(parameters: np.ndarray, order: Any = order) -> np.ndarray:
            return closed_loop(process, pid(process, parameters, list(order), sign), seed, parameters.shape[1])

        search = scipy.optimize.differential_evolution(
            lambda parameters, errors=errors: np.abs(errors(parameters)).mean((0, 1, 2)),
            bounds, maxiter=25, popsize=30, tol=0, rng=seed, polish=False, vectorized=True, updating="deferred",
        )  # fmt: skip
        results.append(errors(search.x[:, None]))
    return min(results, key=lambda errors: np.abs(errors).mean())


def _after(process: Process, side: int) -> np.ndarray:
    state = np.array(process.start, float)[:, None]
    for _ in range(STAGE):
        state = process.step(state, process.limits[side])
    return state


def mpc(process: Process, step: Callable[..., np.ndarray], outputs: Callable[[np.ndarray], np.ndarray]) -> Any:
    """Under the cost that dpi is given, with one bounded Gauss-Newton step from the shifted plan in each period."""
    (low, high), size = process.limits, len(process.actions)
    plan, count = np.zeros((MPC_HORIZON + 1, size)), MPC_HORIZON * size
    changes = np.sqrt(process.effort) * (np.eye(count) - np.eye(count, k=-size))

    def act(state: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        plan[:-1] = plan[1:]
        shares = plan[1:, :, None] + 1e-4 * np.eye(count, count + 1, 1).reshape(MPC_HORIZON, size, -1)
        state, errors = np.tile(state, count + 1), []
        for share in shares:
            errors.append((outputs(state := step(state, low + (high - low) * share)) - wanted) / process.spans)
        errors = np.vstack(errors)
        jacobian = (errors[:, 1:] - errors[:, :1]) / 1e-4
        aims = np.hstack([jacobian @ plan[1:].ravel() - errors[:, 0], changes[:, :size].clip(0) @ plan[0]])
        plan[1:] = scipy.optimize.lsq_linear(np.vstack([jacobian, changes]), aims, (0, 1), "bvls").x.reshape(-1, size)
        return low + (high - low) * plan[1, :, None]

    return act


def true_mpc(process: Process) -> Controller:
    """It knows the true model and the true state."""
    act = mpc(process, process.step, process.outputs)
    return lambda measured, wanted, state: act(state, wanted)


def linear_mpc(process: Process, log: np.ndarray) -> Controller:
    """On an ARX model of the log, whose constant follows the prediction errors so that there is no offset."""
    rows, sensors = log[:, 1:], len(process.measured)
    past = np.hstack([rows[ARX_ORDER - age : len(rows) - age] for age in range(1, ARX_ORDER + 1)])
    weights = np.linalg.lstsq(np.column_stack([past, np.ones(len(past))]), rows[ARX_ORDER:, :sensors])[0].T
    constant, width, memory = weights[:, -1:].copy(), rows.shape[1], {}

    def step(state: np.ndarray, action: np.ndarray) -> np.ndarray:
        past = np.vstack([state[:sensors], action, state[sensors:]])
        return np.vstack([weights[:, :-1] @ past + constant, past[:-width]])

    plan = mpc(process, step, lambda state: state[: len(process.spans)])

    def act(measured: np.ndarray, wanted: np.ndarray, true_state: np.ndarray) -> np.ndarray:
        rest = np.tile(np.vstack([measured, process.limits[0]]), (ARX_ORDER - 1, 1))
        state = memory.get("predicted", np.vstack([measured, rest]))
        constant[:] += 0.1 * (measured - state[:sensors])
        state[:sensors] = measured
        memory["predicted"] = step(state, action := plan(state, wanted))
        return action

    return act


def dpi(*words: object) -> None:
    from dpi_cli.cli.main import main

    with contextlib.redirect_stdout(sys.stderr):
        if main(list(map(str, words))):
            raise SystemExit(1)


def exported(run: Path) -> dict[str, Any]:
    dpi("export", run, "--out", run / "controller.py")
    return runpy.run_path(str(run / "controller.py"))


def measure_process(name: str, seed: int, folder: Path, peers: bool) -> dict[str, Any]:
    process = {"heater": heater, "reactor": reactor, "tanks": tanks}[name]()
    log, held = open_loop_log(process, np.random.default_rng(seed)), list(process.measured)[: len(process.spans)]
    (folder / "env").mkdir(parents=True, exist_ok=True)
    heading = ",".join(["Time", *process.measured, *process.actions])
    np.savetxt(folder / "log.csv", log, "%.8g", ",", header=heading, comments="")
    (first, *_), action_span = process.spans[:, 0].tolist(), float(np.ptp(process.limits))
    cost = {
        output: {"target": f"command.{output}", "weight": (first / span) ** 2}
        for output, span in zip(held, process.spans[:, 0].tolist(), strict=True)
    }
    settings = {"defaults": ["logs"], "path": "log.csv", "time": "Time", "observations": list(process.measured)}
    settings["commands"] = {output: {"range": ends} for output, ends in zip(held, process.set_points, strict=True)}
    settings["cost"] = cost | {"action_change": {"weight": process.effort * (first / action_span) ** 2}}
    (folder / "env" / "plant.yaml").write_text(yaml.safe_dump(settings | {"actions": process.actions}))
    began = time.process_time()
    dpi("train", "--config-dir", folder, "env=plant", f"seed={seed}", f"out={folder / 'run'}")
    result = {"cpu_seconds": time.process_time() - began}

    def learned(load: float) -> np.ndarray:
        act = exported(folder / "run")["act"]
        return closed_loop(process, lambda *given: act(np.vstack(given[:2])[:, 0])[:, None], seed, load=load)

    errors = {"dpi": learned(0), "dpi_disturbed": learned(DISTURBANCE)}
    if peers:
        errors["pid"] = best_pid(process, seed)
        errors["true_mpc"] = closed_loop(process, true_mpc(process), seed)
        errors["linear_mpc"] = closed_loop(process, linear_mpc(process, log), seed)
    result |= {name: np.abs(values).mean() for name, values in errors.items()}
    return result | {f"{name}_settled": np.abs(values[:, -SETTLED:].mean(1)).max() for name, values in errors.items()}


def balanced_episodes(name: str, run: Path) -> int:
    """Of fresh episodes of twice a trial's length, those in which the pole is upright throughout the second half."""
    import gymnasium

    controller, count = exported(run), 0
    rig: Any = gymnasium.make(yaml.safe_load((EXAMPLES / "env" / f"{name}.yaml").read_text())["id"].partition(":")[2])
    length = rig.spec.max_episode_steps
    for episode in range(RIG_EPISODES):
        controller["reset"]()
        observations = [rig.reset(seed=episode)[0]]
        for _ in range(2 * length):
            observations.append(rig.unwrapped.step(controller["act"](observations[-1]))[0])
        count += bool(np.abs(observations)[length:, 1].max() < UPRIGHT)
    return count


def measure_rig(name: str, seed: int, folder: Path) -> dict[str, Any]:
    """The trials that the first policy to balance in nine of ten episodes has learned from."""
    length, counts = {"cart_pole_rig": 80, "furuta_rig": 100}[name], []
    while len(counts) < MOST_TRIALS and max(counts, default=0) < 0.9 * RIG_EPISODES:
        steps = (len(counts) + 2) * length  # a policy is tried once before the run ends
        dpi("train", "--config-dir", EXAMPLES, f"env={name}", f"seed={seed}", f"steps={steps}", f"out={folder}")
        is_fitted = json.loads((folder / "summary.json").read_text())["fitted_trials"]
        counts.append(balanced_episodes(name, folder) if is_fitted else 0)
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    seconds = [row["learning_cpu_seconds"] for row in rows if "learning_cpu_seconds" in row]
    trials = len(counts) if counts[-1] >= 0.9 * RIG_EPISODES else None
    return {"trials": trials, "balanced": counts, "learning_cpu_seconds": np.round(seconds, 1).tolist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("plants", nargs="+", choices=["heater", "reactor", "tanks", "cart_pole_rig", "furuta_rig"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--out", type=Path, default=Path("runs/bench_plants"), help="a folder that is new or empty")
    parser.add_argument("--no-peers", action="store_true", help="leave out the PID search and both MPCs")
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        for name in arguments.plants:
            folder = (arguments.out / f"{name}-{seed}").resolve()
            if name.endswith("_rig"):
                result = measure_rig(name, seed, folder)
            else:
                result = measure_process(name, seed, folder, not arguments.no_peers)
            print(json.dumps({"plant": name, "seed": seed} | result), flush=True)


if __name__ == "__main__":
    main()
