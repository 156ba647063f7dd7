"""A Gymnasium environment that is real hardware. It is opened once, and each of its steps goes to a log."""

import contextlib
import csv
import gc
import math
import numbers
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from jaxtyping import Float

from dpi_cli.errors import UserError
from dpi_cli.tables import read_table
from dpi_cli.tasks.gymnasium import spaces
from dpi_cli.tasks.gymnasium.instance import Instance
from dpi_cli.tasks.gymnasium.making import make_wrapped
from dpi_cli.tasks.gymnasium.settings import GymSettings
from dpi_cli.tasks.gymnasium.timing import FALLBACK_HORIZON
from dpi_cli.tasks.logs.model import cost_of_steps, plant_commands, rest_controls, step_limits
from dpi_cli.tasks.logs.reading import Columns
from dpi_cli.tasks.logs.settings import DriveSettings, PlantSettings

LEAST_TIMEOUT, GRACE = 10.0, 1.0
"""Seconds. A step that a signal cannot end is given the grace, and then the rig is closed from another thread."""

Actor = Callable[[Float[np.ndarray, " measured"]], Float[np.ndarray, " action"]]


class Trial(NamedTuple):
    measured: Float[np.ndarray, "step+1 measured"]
    controls: Float[np.ndarray, "step action"]
    rewards: Float[np.ndarray, " step"]
    ended_itself: bool


class Rig:
    def __init__(self, settings: GymSettings) -> None:
        self._instance = Instance(lambda: make_wrapped(settings))
        try:
            environment = self._instance.environment
            self.plant = _plant(settings, self._instance)
            self.rest = rest_controls(self.plant)
            self.horizon = settings.horizon or getattr(environment.spec, "max_episode_steps", 0) or FALLBACK_HORIZON
        except BaseException:
            self.close()
            raise
        self._timeout = settings.step_timeout or LEAST_TIMEOUT + 2 * (self.plant.control_period or 0)
        names = [f"observation_{name}" for name in self.plant.observations]
        self.columns = Columns(names, list(self.plant.actions), reward=None if settings.cost else "reward")

    def close(self) -> None:
        self._instance.close()

    def trial(self, actor: Actor, steps: int, seed: int, path: Path, should_stop: Callable[[], bool]) -> Trial:
        """One episode. The action of its last step is the one at rest, since it stays on while the policy learns."""
        measured = [self._checked(self._instance.reset(seed), "reset")]
        controls, rewards, terminated, truncated, began = [], [], False, False, time.monotonic()
        with path.open("x", buffering=1, encoding="utf-8", newline="") as file, _without_garbage_collection():
            log, period = csv.writer(file), self.plant.control_period or 1
            log.writerow(["time", *self.columns.observations, *self.columns.actions, "reward", "terminated", "clock"])

            def write(action: Sequence[Any], reward: Any) -> None:
                row = [f"{len(rewards) * period:.12g}", *measured[-1].tolist(), *action, reward]
                log.writerow([*row, int(terminated), f"{measured_at - began:.4f}"])

            measured_at, pending = began, [""] * len(self.rest)
            try:
                while len(rewards) < steps and not (terminated or truncated or should_stop()):
                    action = actor(measured[-1]) if len(rewards) < steps - 1 else self._towards_rest(controls)
                    pending = (action := np.asarray(action, np.float32)).tolist()
                    with self._watchdog():
                        step = self._instance.step(action.copy())
                    reached = self._checked(step.observation, "step")
                    if not math.isfinite(step.cost):
                        raise UserError(f"The rig's step gave the reward {-step.cost}. Return a finite one.")
                    write(pending, -step.cost)
                    measured_at, pending = time.monotonic(), [""] * len(action)
                    measured.append(reached)
                    controls.append(action)
                    rewards.append(-step.cost)
                    terminated, truncated = step.terminated, step.truncated
            except BaseException:
                self.close()  # before the disk, which may be what failed
                raise
            finally:
                if should_stop():
                    self.close()
                write(pending, "")
                os.fsync(file.fileno())
        driven = np.reshape(controls, (-1, len(self.rest)))
        return Trial(np.array(measured), driven, np.array(rewards), terminated or truncated)

    def _towards_rest(self, controls: Sequence[np.ndarray]) -> Float[np.ndarray, " action"]:
        return self.rate_limited(self.rest, controls[-1] if controls else self.rest)

    def rate_limited(self, action: np.ndarray, previous: np.ndarray) -> Float[np.ndarray, " action"]:
        limits = step_limits(self.plant, self.plant.control_period)
        return np.clip(action, previous - limits, previous + limits)

    def random_actor(self, steps: int, generator: np.random.Generator) -> Actor:
        """Steps to random levels, which are held for random times so that slow and quick responses both show."""
        (low, high), plan = np.transpose(list(self.plant.actions.values())), [self.rest]
        wanted = self.rest
        holds = np.zeros(len(low))
        for _ in range(steps):
            wanted = np.where(holds > 0, wanted, generator.uniform(low, high))
            holds = np.where(holds > 0, holds, max(steps / 12, 2) ** generator.random(len(low))) - 1
            plan.append(self.rate_limited(wanted, plan[-1]))
        actions = iter(plan[1:])
        return lambda measured: next(actions)

    def _checked(self, observation: np.ndarray, method: str) -> Float[np.ndarray, " measured"]:
        for index in np.flatnonzero(~np.isfinite(observation)):
            name = self.plant.observations[index]
            raise UserError(f"The rig's {method} gave {observation[index]} for observation {name}. Check that sensor.")
        return np.array(observation, float)

    @contextlib.contextmanager
    def _watchdog(self) -> Iterator[None]:
        message = (
            f"A step of the rig took over {self._timeout:g} s, so it was closed. Check it, or raise env.step_timeout."
        )

        def interrupt(number: int, frame: Any) -> None:
            raise _Hung

        can_signal = threading.current_thread() is threading.main_thread()
        closer = threading.Timer(self._timeout + GRACE * can_signal, self.close)
        closer.daemon = True
        closer.start()
        before = signal.signal(signal.SIGALRM, interrupt) if can_signal else None
        try:
            if can_signal:
                signal.setitimer(signal.ITIMER_REAL, self._timeout)
            yield
        except _Hung:
            raise UserError(message) from None
        finally:
            if can_signal:
                signal.setitimer(signal.ITIMER_REAL, 0)
                signal.signal(signal.SIGALRM, before)
            closer.cancel()
        if not self._instance.is_open():
            raise UserError(message)


class _Hung(BaseException):
    """No `Exception`, so that a driver's loop of retries does not swallow it."""


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A full collection of JAX's objects outlasts a control period."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _plant(settings: GymSettings, instance: Instance) -> PlantSettings:
    low, high, choices = instance.action_limits
    if choices or not np.isfinite(high - low).all():
        raise UserError("On hardware, actions must be continuous and have limits. Give the action space a finite Box.")
    period = getattr(instance.environment.unwrapped, "dt", None)
    plant = PlantSettings(
        name=settings.name,
        schema=settings.schema,
        cost=settings.cost,
        commands=settings.commands,
        observations=spaces.observation_names(instance.environment.observation_space),
        angles=tuple(map(str, settings.angles)),
        actions={f"action_{at}": limits for at, limits in enumerate(zip(low.tolist(), high.tolist(), strict=True))},
        action=DriveSettings(rate=settings.action.rate, centre=settings.action.centre),
        control_period=settings.control_period or (float(period) if isinstance(period, numbers.Real) else None),
    )
    plant.check_names()
    step_limits(plant, plant.control_period)
    # A fault in the cost must show before any step is taken.
    commands = np.concatenate([[], *(command.low for command in plant_commands(plant, plant.control_period))])
    cost_of_steps(plant, np.zeros((2, len(plant.observations))), low[None], commands[None])
    return plant


def steps_taken(path: Path) -> int:
    """By a trial, from its file: each row with an action."""
    rows = list(csv.DictReader(path.read_text("utf-8").splitlines()))
    return sum(bool(row.get("action_0")) for row in rows)


def with_learned_limits(rig: Rig, files: Sequence[Path]) -> PlantSettings:
    """Terminations are taken for failures. The fewest bounds that tell them from all other rows become limits."""
    tables = [read_table(path, rig.columns.observations) for path in files]
    rows = np.vstack([np.column_stack([table.numbers(name) for name in rig.columns.observations]) for table in tables])
    ends = np.concatenate([table.numbers("terminated") for table in tables]) == 1
    sides = np.hstack([-rows, rows])
    edges, names, limits = np.nanmax(sides[~ends], 0), rig.plant.observations, {}
    beyond = (sides[ends] > edges) & ~np.tile(np.isin(names, rig.plant.angles), 2)
    while beyond.any():
        is_upper, entry = divmod(side := int(beyond.sum(0).argmax()), len(names))
        low, high = limits.get(names[entry], (None, None))
        limits[names[entry]] = (low, float(edges[side])) if is_upper else (-float(edges[side]), high)
        beyond = beyond[~beyond[:, side]]
    return msgspec.structs.replace(rig.plant, limits=limits)


def check_rig(settings: GymSettings) -> tuple[list[str], list[str]]:
    """For `dpi check`. The rig is opened and closed, and neither reset nor stepped."""
    with contextlib.closing(Rig(settings)) as rig:
        plant, actions = rig.plant, zip(rig.plant.actions.items(), rig.rest, strict=True)
        return [
            f"\nObservations:   {', '.join(plant.observations)}",
            *(
                f"Action:         {name}, {low:g} to {high:g}, at rest {rest:g}"
                for (name, (low, high)), rest in actions
            ),
            f"Control period: {f'{plant.control_period:g} s' if plant.control_period else 'unknown'}",
            f"Episode:        {rig.horizon:,} steps",
            "\nNote: This is hardware, so it was neither reset nor stepped.",
        ], []
