"""One episode of a policy, as pictures."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw

from dpi_cli.analysis.sketches import sketch_cartpole, sketch_helicopter
from dpi_cli.core.keys import Purpose, derive_key
from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan
from dpi_cli.core.task import Task
from dpi_cli.errors import UserError
from dpi_cli.tasks.builtin.cartpole import Cartpole
from dpi_cli.tasks.builtin.helicopter import Helicopter
from dpi_cli.tasks.gymnasium.task import GymTask
from dpi_cli.tasks.host_task import HostTask, Simulator
from dpi_cli.tasks.language.task import LanguageSimulator, LanguageTask
from dpi_cli.tasks.mujoco.camera import Picture, filming

SHORTEST_FRAME_SECONDS = 0.025
UNKNOWN_PERIOD_SECONDS = 1 / 30


class Episode(NamedTuple):
    observations: Float[np.ndarray, "time+1 state"]
    actions: Float[np.ndarray, "time action"]
    cost: float
    period: float
    simulator_seed: int | None

    def frame_stride(self) -> int:
        """Steps between the frames of a video in real time."""
        return math.ceil(SHORTEST_FRAME_SECONDS / self.period)


def run_episode(task: Task, policy: Policy, seed: int) -> Episode:
    if not isinstance(task, HostTask | Cartpole | Helicopter):
        raise UserError("There is no picture of this environment. Use 'dpi eval' or 'dpi plot' to see how it did.")
    collector, key = task.collector(Plan(1, task.spec.horizon)), derive_key(seed, 0, Purpose.EVALUATE)
    cursor: Any = collector.start(key)
    cursor, rollouts = collector.collect(policy, cursor, key)
    valid = np.asarray(rollouts.valid)
    if not valid.any():
        raise UserError("The episode gave NaN or infinity, or the simulation blew up. Try --best, or another --seed.")
    before, after, actions, costs = (
        np.asarray(values)[valid]
        for values in (rollouts.observations, rollouts.next_observations, rollouts.actions, rollouts.costs)
    )
    period = task.spec.control_period or UNKNOWN_PERIOD_SECONDS
    simulator_seed = int(cursor.seeds[0]) if isinstance(task, HostTask) else None
    return Episode(np.vstack([before[:1], after]), actions, float(costs.sum()), period, simulator_seed)


def pictures(
    task: Task, episode: Episode, times: Sequence[int], size: tuple[int, int], camera: str | None
) -> Iterator[Picture]:
    """The episode after each of `times` steps, which must rise."""
    plant = task.task if isinstance(task, LanguageTask) else task
    simulator: Any = None
    if isinstance(task, HostTask):
        simulator = task.simulator({})
        simulator.reset(episode.simulator_seed)  # an environment may load its model here
    inner = getattr(simulator, "inner", simulator) if plant is not task else simulator
    if getattr(inner, "model", None) is not None:
        with filming(inner.model, inner.data, size, camera) as take_picture:
            for _ in _replay(simulator, episode, times):
                commands = simulator.commands() if plant is not task else {}
                points = [np.asarray(value, float) for value in commands.values() if len(value) == 3]
                yield _captioned(take_picture(points), commands)
    elif camera is not None:
        raise UserError("Only MuJoCo models have cameras. Drop --camera.")
    elif isinstance(task, Cartpole):
        yield from sketch_cartpole(task, episode.observations, times, size)
    elif isinstance(task, Helicopter):
        yield from sketch_helicopter(task, episode.observations, times, size)
    elif isinstance(plant, GymTask):
        inner = plant.self_drawing_simulator()
        simulator = LanguageSimulator(task, inner) if isinstance(task, LanguageTask) else inner
        simulator.reset(episode.simulator_seed)
        for _ in _replay(simulator, episode, times):
            yield _captioned(inner.picture(), simulator.commands() if plant is not task else {})
    else:
        raise UserError("There is no picture of this environment. Use 'dpi eval' or 'dpi plot' to see how it did.")


def _replay(simulator: Simulator, episode: Episode, times: Sequence[int]) -> Iterator[None]:
    """Pause after each of `times` steps."""
    for start, end in zip([0, *times], times, strict=False):
        for action in episode.actions[start:end]:
            simulator.step(action.copy())
        yield


def _captioned(picture: Picture, commands: Mapping[str, Float[np.ndarray, " entry"]]) -> Picture:
    if not commands:
        return picture
    text = "  ".join(f"{name} {', '.join(f'{part:.2f}' for part in value)}" for name, value in commands.items())
    image, (height, width, _) = Image.fromarray(picture), picture.shape
    style = {"font_size": max(width // 26, 8), "stroke_width": 1, "stroke_fill": "black", "anchor": "ld"}
    ImageDraw.Draw(image).text((6, height - 4), text, "white", **style)
    return np.asarray(image)
