"""The ratios of docs/performance.md, each side taken in this run, in processor seconds."""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import scipy.linalg

from dpi_cli.runtime import configure_jax

DPI = (sys.executable, "-m", "dpi_cli")
PEER_STEPS = 49_152, 98_304
"""Two of the step counts at which the peer is evaluated."""


def seconds_of_command(*words: object) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if result.returncode and "Did you mean" not in result.stderr:
        sys.exit(result.stderr)
    return used() - before


def seconds_of_call(call: Callable[[], object], repeats: int) -> float:
    call()
    began = time.process_time()
    for _ in range(repeats):
        call()
    return (time.process_time() - began) / repeats


def startup(arguments: argparse.Namespace) -> None:
    def median(*words: object) -> float:
        return statistics.median(seconds_of_command(*words) for _ in range(3))

    reference = median(sys.executable, "-c", "import jax")
    for words in ("--help", "list", "train env=hoper", "train env=hopper algo=trpo_gae algo.noice=1"):
        print(f"dpi {words}: {median(*DPI, *words.split()) / reference:.2f} x importing JAX ({reference:.2f} s)")


def plain_riccati(transitions: np.ndarray, gradients: np.ndarray, hessians: np.ndarray) -> float:
    """The same recursion at unit noise and temperature, and its total KL."""
    states, actions = transitions.shape[1], transitions.shape[2] - transitions.shape[1]
    slope, curvature, kl, identity = np.zeros(states), np.zeros((states, states)), 0.0, np.eye(actions)
    for transition, gradient, hessian in zip(transitions[::-1], gradients[::-1], hessians[::-1], strict=True):
        gradient, hessian = gradient + slope @ transition, hessian + transition.T @ curvature @ transition
        factor = scipy.linalg.cho_factor(identity + hessian[states:, states:], check_finite=False)
        covariance = scipy.linalg.cho_solve(factor, identity, check_finite=False)
        feedforward, coupling = -covariance @ gradient[states:], hessian[:states, states:]
        slope = gradient[:states] + coupling @ feedforward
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


def bare_seconds(body: str, frame_skip: int, steps: int) -> float:
    """Of MuJoCo alone, under random actions and reset every 100 steps."""
    plain, actions = gymnasium.make(body).unwrapped, np.random.default_rng(0).uniform(-1, 1, (100, 8))

    def episode() -> None:
        plain.reset()
        for action in actions[:, : plain.model.nu]:
            plain.data.ctrl[:] = action
            mujoco.mj_step(plain.model, plain.data, frame_skip)

    return seconds_of_call(episode, 30) * steps / len(actions)


def overhead(arguments: argparse.Namespace) -> None:
    for words, body, frame_skip, steps in (
        ("env=gym env.id=Walker2d-v5 algo=trpo_gae", "Walker2d-v5", 4, 200_000),
        ("env=hopper algo=aggrevated_ilqg", "Hopper-v5", 16, 60_000),
        ("env=hopper algo=aggrevated_ilqg algo.model=linear", "Hopper-v5", 16, 60_000),
    ):
        with tempfile.TemporaryDirectory() as out:
            seconds_of_command(*DPI, "train", *words.split(), "iterations=2", f"out={out}/compile")
            ours = seconds_of_command(*DPI, "train", *words.split(), f"steps={steps}", f"out={out}/run")
        print(f"{words}: {ours:.0f} s, {ours / bare_seconds(body, frame_skip, steps):.1f} x the bare simulator")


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
    parts = {part.__name__: part for part in (startup, riccati, overhead, trpo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--peer-python", default=".peers/bin/python", help="has sb3-contrib")
    arguments = parser.parse_args()
    configure_jax()
    os.environ["OMP_NUM_THREADS"] = "1"
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
