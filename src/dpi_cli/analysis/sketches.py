"""Drawings of the built-in tasks that have no renderer of their own."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from dpi_cli.numerics.quaternions import multiply, rotate
from dpi_cli.tasks.builtin.cartpole import Cartpole
from dpi_cli.tasks.builtin.helicopter import FUNNEL_RATE, PERIOD, Helicopter
from dpi_cli.tasks.mujoco.camera import Picture

Observations = Float[np.ndarray, "time state"]

DOTS_PER_INCH = 80
_CIRCLE = np.linspace(0, 2 * np.pi, 25)
AIRFRAME = np.vstack(
    [
        [[0.5, 0, 0], [-1.3, 0, 0], [-1.3, 0, -0.3], [-1.3, 0, 0], [0, 0, 0], [0, 0, -0.25]],
        np.stack([0.8 * np.cos(_CIRCLE), 0.8 * np.sin(_CIRCLE), np.full_like(_CIRCLE, -0.25)], -1),
    ]
)
"""One line through the nose, the tail and the rotor's rim, in the body's (forward, right, down)."""


def _figure(size: tuple[int, int]) -> Figure:
    figure = Figure((size[0] / DOTS_PER_INCH, size[1] / DOTS_PER_INCH), DOTS_PER_INCH)
    FigureCanvasAgg(figure)
    return figure


def _animate(figure: Figure, lines: Sequence[Any], poses: Iterator[Sequence[Any]]) -> Iterator[Picture]:
    """Draw the axes once, and only the lines for each pose: a pose holds each line's (coordinate, point) array."""
    canvas: Any = figure.canvas
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    for pose in poses:
        canvas.restore_region(background)
        for line, points in zip(lines, pose, strict=True):
            (line.set_data_3d if len(points) == 3 else line.set_data)(*points)
            figure.draw_artist(line)
        yield np.array(canvas.buffer_rgba())[..., :3]


def sketch_cartpole(
    task: Cartpole, observations: Observations, times: Sequence[int], size: tuple[int, int]
) -> Iterator[Picture]:
    column = dict(zip(task.spec.observation_names, observations.T, strict=True))
    positions, angles, length = column["position"], column["angle"], float(np.asarray(task.nominal["pole_length"]))
    figure, reach = _figure(size), np.abs(positions).max() + 1.6 * length
    axes = figure.add_axes((0.05, 0.14, 0.9, 0.84), xlabel="position (m)", yticks=[], aspect="equal")
    axes.set(xlim=(-reach, reach), ylim=(-0.7 * reach, 0.7 * reach))
    axes.axhline(0, color="grey", linewidth=1)
    lines = [axes.plot([], [], linewidth=width, solid_capstyle="butt")[0] for width in (18, 4)]

    def pose(position: float, angle: float) -> Sequence[Any]:
        cart = [position - 0.2 * length, position + 0.2 * length], [0, 0]
        return cart, ([position, position + length * np.sin(angle)], [0, length * np.cos(angle)])

    return _animate(figure, lines, (pose(positions[time], angles[time]) for time in times))


def sketch_helicopter(
    task: Helicopter, observations: Observations, times: Sequence[int], size: tuple[int, int]
) -> Iterator[Picture]:
    def in_world(observation: Float[Array, " state"], phase: Float[Array, ""]) -> tuple[Array, Array, Array]:
        target, first = task.target(phase), task.spec.observation_names.index
        offset, tilt = observation[first("position_x") :][:3], observation[first("attitude_x") :][:3]
        position = target.position + rotate(target.attitude, offset)
        scalar_part = jax.numpy.sqrt(jax.numpy.maximum(1 - tilt @ tilt, 0))
        attitude = multiply(target.attitude, jax.numpy.append(scalar_part, tilt))
        return target.position, position, position + jax.vmap(rotate, (None, 0))(attitude, jax.numpy.array(AIRFRAME))

    phases = PERIOD * FUNNEL_RATE * np.arange(len(observations))
    north_east_down = jax.jit(jax.vmap(in_world))(observations, phases)
    targets, path, airframes = (np.asarray(points)[..., [1, 0, 2]] * [1, 1, -1] for points in north_east_down)

    figure, reach = _figure(size), max(np.abs(airframes).max(), np.abs(targets).max())
    axes: Any = figure.add_axes((0, 0.11, 0.95, 0.89), projection="3d")
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), zlim=(-reach, reach), box_aspect=(1, 1, 1))
    axes.set(xlabel="east (m)", ylabel="north (m)", zlabel="up (m)")
    axes.plot(*targets.T, ":", color="grey", label="target")
    styles = ({"label": "path"}, {"color": "black"}, {"color": "red", "marker": "+"})
    lines = [axes.plot([], [], [], **style)[0] for style in styles]
    figure.legend(loc="upper left", frameon=False)
    poses = ((path[: time + 1].T, airframes[time].T, targets[time, :, None]) for time in times)
    return _animate(figure, lines, poses)
