"""What a model's geometry says about its robot. Nothing here reads a name."""

import itertools
from typing import Any, NamedTuple

import mujoco
import numpy as np
from jaxtyping import Bool, Int

from dpi_cli.errors import UserError
from dpi_cli.tasks.mujoco import actuators
from dpi_cli.tasks.mujoco.starts import clip_to_joint_ranges, move_to_start

FARTHEST_FLOOR = 100.0
SOLE_SHARE = 0.1
"""Of the base's height. A foot is at most this much farther from the floor than the lowest part of the robot."""


class Floor(NamedTuple):
    height: float
    gaps: dict[int, float]
    """From the floor to each geom of the robot that can touch it. Negative for one that has sunk in."""

    @property
    def clearance(self) -> float:
        return min(self.gaps.values())


def posed(model: Any, keyframe: int | None) -> Any:
    data = mujoco.MjData(model)
    move_to_start(model, data, keyframe)
    clip_to_joint_ranges(model, data)
    mujoco.mj_forward(model, data)
    return data


def ancestors(model: Any, body: int) -> list[int]:
    """The body itself, and then each parent up to the world's child."""
    return [body, *ancestors(model, model.body_parentid[body])] if body else []


def free_bodies(model: Any) -> list[int]:
    return model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE.value].tolist()


def moved_freedoms(model: Any, data: Any) -> Bool[np.ndarray, "control freedom"]:
    return actuators.moments(model, data) != 0


def free_base(model: Any, purpose: str) -> int:
    """The free body that carries the most actuated freedoms."""
    roots = model.body_rootid[model.dof_bodyid[moved_freedoms(model, posed(model, None)).any(0)]]
    if not (carriers := [body for body in free_bodies(model) if body in roots]):
        raise UserError(
            f"{purpose} needs a robot that can move freely, and no actuated body has a free joint. "
            "Add <freejoint/> to its base. For a fixed arm, use env=reach."
        )
    return max(carriers, key=lambda body: np.sum(roots == body))


def colliding_geoms(model: Any) -> Bool[np.ndarray, " geom"]:
    paired = np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])
    return paired | ((model.geom_contype | model.geom_conaffinity) != 0)


def find_floor(model: Any, data: Any, base: int) -> Floor | None:
    """The nearest fixed surface under the robot that it can touch."""
    pairs = {frozenset(pair) for pair in zip(model.pair_geom1.tolist(), model.pair_geom2.tolist(), strict=True)}
    types, affinities, segment = model.geom_contype, model.geom_conaffinity, np.zeros(6)
    fixed = np.flatnonzero(colliding_geoms(model) & (model.body_weldid[model.geom_bodyid] == 0)).tolist()
    gaps, height = {}, 0.0
    for geom, other in itertools.product(np.flatnonzero(model.body_rootid[model.geom_bodyid] == base).tolist(), fixed):
        if frozenset((geom, other)) in pairs or types[geom] & affinities[other] or types[other] & affinities[geom]:
            gap = mujoco.mj_geomDistance(model, data, other, geom, FARTHEST_FLOOR, segment)
            is_below = gap * (segment[5] - segment[2]) >= 0.9 * gap**2  # not a wall or a ceiling
            if is_below and gap < gaps.get(geom, FARTHEST_FLOOR):
                height = float(segment[2]) if gap < min(gaps.values(), default=np.inf) else height
                gaps[geom] = gap
    return Floor(height, gaps) if gaps else None


def find_feet(model: Any, data: Any, base: int, floor: Floor) -> list[int]:
    """For each limb that ends near the floor, the geom in the middle of its sole."""
    gaps, least = floor.gaps, floor.clearance
    height = data.xpos[base, 2] - least - floor.height
    low = [geom for geom, gap in gaps.items() if gap < least + SOLE_SHARE * height]
    links = {geom: int(model.body_weldid[model.geom_bodyid[geom]]) for geom in low}
    inner = {parent for link in links.values() for parent in ancestors(model, link)[1:]}
    feet = []
    for link in sorted(set(links.values()) - inner - {base}):
        geoms = [geom for geom in low if links[geom] == link]
        lowest = min(gaps[geom] for geom in geoms)
        sole = [geom for geom in geoms if gaps[geom] < lowest + 0.01 * height]
        places = data.geom_xpos[sole]
        feet.append(sole[np.argmin(np.linalg.norm(places - places.mean(0), axis=1))])
    return feet


def chain_joints(model: Any, bodies: list[int]) -> Int[np.ndarray, " joint"]:
    """The hinges and slides that move any of these bodies."""
    links = [link for body in bodies for link in ancestors(model, body)]
    return np.flatnonzero(np.isin(model.jnt_bodyid, links) & np.isin(model.jnt_type, actuators.SCALAR_JOINTS))


def controls_moving(model: Any, data: Any, joints: Int[np.ndarray, " joint"]) -> Int[np.ndarray, " control"]:
    return np.flatnonzero(moved_freedoms(model, data)[:, model.jnt_dofadr[joints]].any(1))
