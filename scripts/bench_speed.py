"""The ratios of docs/performance.md, each side taken in this run. It needs an otherwise idle machine."""

import argparse
import functools
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import scipy.linalg
from timing import DPI, ONE_THREAD, measure

from dpi_cli import api
from dpi_cli.cli.compose import run_settings
from dpi_cli.runs.directory import RunDirectory
from dpi_cli.runtime import THREADS_VARIABLE, configure_jax

PEER_STEPS = 49_152, 98_304
"""Two of the step counts at which the peer is evaluated."""


def seconds_of_command(*words: object, code: int = 0) -> float:
    return measure(*words, code=code, **ONE_THREAD).processor_seconds


def seconds_of_call(call: Callable[[], object], repeats: int) -> float:
    call()
    began = time.process_time()
    for _ in range(repeats):
        call()
    return (time.process_time() - began) / repeats


def startup(arguments: argparse.Namespace) -> None:
    def median(*words: object, code: int = 0) -> float:
        return statistics.median(seconds_of_command(*words, code=code) for _ in range(5))

    reference = median(sys.executable, "-c", "import jax")
    for words in ("--help", "list", "train env=hoper", "train env=hopper algo=trpo_gae algo.noice=1"):
        seconds = median(*DPI, *words.split(), code=2 if words.startswith("train") else 0)
        print(f"dpi {words}: {seconds / reference:.2f} x importing JAX ({reference:.2f} s)")


def compiling(arguments: argparse.Namespace) -> None:
    """A short run on an empty cache, and then a longer one with another seed."""
    for words in (
        "env=cartpole algo=aggrevated_ilqg",
        "env=hopper algo=aggrevated_ilqg",
        "env=gym env.id=Hopper-v5 algo=trpo_gae",
        "env=gym env.id=Hopper-v5 algo=aggrevated_neural",
        "env=helicopter_hover algo=aggrevate",
        "env=garnet algo=aggrevated_vi",
    ):
        with tempfile.TemporaryDirectory() as out:
            cache, results = Path(out, "cache"), []
            for seed, iterations in ((0, 3), (1, 8)):
                command = (
                    *DPI,
                    "train",
                    *words.split(),
                    f"seed={seed}",
                    f"iterations={iterations}",
                    f"out={out}/{seed}",
                )
                before = len(list(cache.glob("*")))
                seconds = measure(*command, JAX_COMPILATION_CACHE_DIR=str(cache), **ONE_THREAD).processor_seconds
                results.append(f"{len(list(cache.glob('*'))) - before} programs compiled in a run of {seconds:.1f} s")
        print(f"{words}: {results[0]}, then {results[1]}", flush=True)


def threads(arguments: argparse.Namespace) -> None:
    """Whole batches under a random policy, by the clock."""
    import jax

    from dpi_cli.core.rollouts import Plan
    from dpi_cli.policies.controller import Controller
    from dpi_cli.policies.stochastic import GaussianPolicy

    stock = (f"env=gym env.id={name}-v5" for name in ("HalfCheetah", "Hopper", "Walker2d", "Ant", "Humanoid"))
    for words in ("env=hopper", "env=swimmer", "env=half_cheetah", *stock):
        task, key, seconds = run_settings(words.split()).env.build(), jax.random.key(0), {"1": [], "2": []}
        policy = GaussianPolicy.around(Controller.random(task.spec, (64, 64), "clip", key), 0.5)
        for count in "1212":
            os.environ[THREADS_VARIABLE] = count
            collector = task.collector(Plan(8, 100, streaming=True))
            cursor = collector.start(key)
            for _ in range(4):
                began = time.perf_counter()
                cursor, _ = jax.block_until_ready(collector.collect(policy, cursor, key))
                seconds[count].append(time.perf_counter() - began)
        one, two = map(statistics.median, seconds.values())
        print(f"{words}: {800 / one:,.0f} steps a second on one thread, and {one / two:.2f} times that on two")


def plain_riccati(transitions: np.ndarray, gradients: np.ndarray, hessians: np.ndarray) -> float:
    """The same recursion at unit noise and temperature, and its total KL."""
    states, actions = transitions.shape[1], transitions.shape[2] - transitions.shape[1]
    value_gradient, curvature, kl, identity = np.zeros(states), np.zeros((states, states)), 0.0, np.eye(actions)
    for transition, gradient, hessian in zip(transitions[::-1], gradients[::-1], hessians[::-1], strict=True):
        gradient, hessian = gradient + value_gradient @ transition, hessian + transition.T @ curvature @ transition
        factor = scipy.linalg.cho_factor(identity + hessian[states:, states:], check_finite=False)
        covariance = scipy.linalg.cho_solve(factor, identity, check_finite=False)
        feedforward, coupling = -covariance @ gradient[states:], hessian[:states, states:]
        value_gradient = gradient[:states] + coupling @ feedforward
        curvature = hessian[:states, :states] - coupling @ covariance @ coupling.T
        kl += (feedforward @ feedforward + np.trace(covariance) - actions) / 2 + np.log(factor[0].diagonal()).sum()
    return kl


def riccati(arguments: argparse.Namespace) -> None:
    import jax

    from dpi_cli.numerics.riccati import Stage, backward_pass

    solve = jax.jit(lambda stages, noise: backward_pass(stages, noise, 1.0).kl.sum())

    def ratio(horizon: int, states: int, actions: int) -> float:
        random, size = np.random.default_rng(0), states + actions
        transitions = random.normal(size=(horizon, states, size)) / size
        gradients, hessians = random.normal(size=(horizon, size)), np.tile(np.eye(size), (horizon, 1, 1))
        stages = jax.device_put(Stage(transitions, np.zeros((horizon, states)), gradients, hessians))
        noise = jax.numpy.ones(actions)
        np.testing.assert_allclose(solve(stages, noise), plain_riccati(transitions, gradients, hessians), rtol=1e-3)
        plain = seconds_of_call(lambda: plain_riccati(transitions, gradients, hessians), 3)
        return plain / seconds_of_call(lambda: solve(stages, noise).block_until_ready(), 10)

    for sizes in ((100, 4, 1), (1000, 4, 1), (100, 20, 4), (1000, 60, 17)):
        print(f"Riccati pass, (horizon, states, actions) = {sizes}: {ratio(*sizes):.1f} x as fast as NumPy and SciPy")


def bare_seconds(run: Path, body: str, frame_skip: int) -> tuple[float, float]:
    """For as many steps as the run trained on: Gymnasium's `step`, and MuJoCo's alone within it.

    Contacts cost time, so both replay the actions of the run's last policy.
    """
    policy, steps = api.load_policy(run), RunDirectory.open(run).summary()["steps"]
    environment, actions = gymnasium.make(body, frame_skip=frame_skip), []
    plain, observation, ended = environment.unwrapped, environment.reset(seed=0)[0], False
    while not ended:
        actions.append(policy(observation))
        observation, _, terminated, truncated, _ = environment.step(actions[-1])
        ended = terminated or truncated

    def replay(step: Callable[[np.ndarray], object]) -> None:
        environment.reset(seed=0)
        for action in actions:
            step(action)

    def physics(action: np.ndarray) -> None:
        plain.data.ctrl[:] = action
        mujoco.mj_step(plain.model, plain.data, frame_skip)

    repeats, share = 1 + 4000 // len(actions), steps / len(actions)
    whole, inner = (seconds_of_call(functools.partial(replay, step), repeats) for step in (environment.step, physics))
    return share * whole, share * inner


def overhead(arguments: argparse.Namespace) -> None:
    for words, body, frame_skip, steps in (
        ("env=gym env.id=Walker2d-v5 algo=trpo_gae", "Walker2d-v5", 4, 200_000),
        ("env=hopper algo=aggrevated_ilqg", "Hopper-v5", 16, 130_000),
        ("env=hopper algo=aggrevated_ilqg algo.model=linear", "Hopper-v5", 16, 130_000),
    ):
        with tempfile.TemporaryDirectory() as out:
            seconds_of_command(*DPI, "train", *words.split(), "iterations=2", f"out={out}/compile")
            ours = seconds_of_command(*DPI, "train", *words.split(), f"steps={steps}", f"out={out}/run")
            whole, inner = bare_seconds(Path(out, "run"), body, frame_skip)
        print(
            f"{words}: {ours:.0f} s, {ours / whole:.2f} x Gymnasium's steps, {ours / inner:.2f} x MuJoCo's", flush=True
        )


def trpo(arguments: argparse.Namespace) -> None:
    """The same batch size, steps and evaluations on both sides."""
    for task in ("Hopper-v5", "HalfCheetah-v5"):
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as out:
                ours = (*DPI, "train", "env=gym", f"env.id={task}", "algo=trpo_gae", "algo.lane_steps=512")
                ours += ("eval.every=24576", f"steps={PEER_STEPS[-1]}", f"seed={seed}", f"out={out}/dpi")
                peer = (arguments.peer_python, Path(__file__).with_name("run_peer.py"), "trpo", task, "--seconds=inf")
                peer += (f"--steps={PEER_STEPS[-1]}", f"--seed={seed}", f"--out={out}")
                for name, command, directory in (("dpi", ours, Path(out, "dpi")), ("sb3-contrib", peer, Path(out))):
                    seconds = seconds_of_command(*command)
                    rows = map(json.loads, (directory / "metrics.jsonl").read_text().splitlines())
                    returns = {row["steps"]: round(row["eval_return"]) for row in rows if row["steps"] in PEER_STEPS}
                    print(f"{task}, seed {seed}, {name}: {returns} in {seconds:.0f} s", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (startup, compiling, riccati, threads, overhead, trpo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--peer-python", default=".peers/bin/python", help="has sb3-contrib")
    arguments = parser.parse_args()
    configure_jax()
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
