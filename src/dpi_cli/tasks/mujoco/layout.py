"""What is measured of a MuJoCo model: `qpos`, `qvel`, `act`, and then whatever else was asked for by name."""

import enum
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np
from jaxtyping import Float

from dpi_cli.errors import UserError
from dpi_cli.tasks.names import AXES, QUATERNION_PARTS, Names

FRAME_PARTS = {"position": AXES, "orientation": QUATERNION_PARTS, "velocity": AXES, "angular_velocity": AXES}
"""Angular velocity is in the frame's own axes and the rest in the world's, as in a free joint's state."""

Reader = Callable[[Any, Any], Float[np.ndarray, " part"]]


class Stage(enum.IntEnum):
    """How much of MuJoCo's forward pass a quantity needs."""

    STATE = 0
    POSITION = 1
    VELOCITY = 2
    FORCE = 3


class Quantity(NamedTuple):
    name: str
    parts: tuple[str, ...]
    read: Reader | None = None
    """From (model, data). Parts of the state need none."""
    stage: Stage = Stage.STATE

    def entries(self) -> list[str]:
        return [f"{self.name}.{part}" for part in self.parts] or [self.name]


class Layout:
    def __init__(self, model: Any, wanted: Iterable[str], hidden: Iterable[str], whole: bool = True) -> None:
        """With `whole`, naming one entry of a quantity measures all of it. A wildcard passes over hidden entries."""
        state, self.aliases = list(_state(model)), _aliases(model)
        own = {quantity.name for quantity in state}
        self.offered = [quantity for quantity in _derived(model) if quantity.name not in own]
        quantities = [*state, *self.offered]
        catalogue = Names((entry for quantity in quantities for entry in quantity.entries()), self.aliases)
        owners = np.repeat(np.arange(len(quantities)), [len(quantity.entries()) for quantity in quantities])

        is_hidden, asked = np.zeros((2, len(owners)), bool)
        is_hidden[catalogue.indices(hidden, "env.hide entry")] = True
        for name in wanted:
            entries = catalogue.indices([name], "quantity")
            if is_hidden[entries].all() if "*" in name else is_hidden[entries].any():
                raise UserError(f"'{name}' needs an entry that env.hide leaves out. Drop one of the two.")
            asked[entries] = True
        read = (owners < len(state)) | np.isin(owners, owners[asked])
        shown = (read if whole else (owners < len(state)) | asked) & ~is_hidden

        used = [quantities[owner] for owner in np.unique(owners[read])]
        self._readers = [quantity.read for quantity in used if quantity.read]
        self._stage = max((quantity.stage for quantity in used), default=Stage.STATE)
        self._shown = np.flatnonzero(shown[read])
        self.names = tuple(name for name, is_shown in zip(catalogue.entries, shown, strict=True) if is_shown)

    def observe(self, model: Any, data: Any) -> Float[np.ndarray, " state"]:
        # A step leaves frames and sensors as they were before its last integration.
        if self._stage == Stage.FORCE:
            mujoco.mj_forward(model, data)
        elif self._stage:
            mujoco.mj_kinematics(model, data)
            if self._stage == Stage.VELOCITY:
                mujoco.mj_comPos(model, data)
                mujoco.mj_comVel(model, data)
        derived = [read(model, data) for read in self._readers]
        return np.concatenate([data.qpos, data.qvel, data.act, *derived])[self._shown]


def object_name(kind: str, item: Any) -> str:
    return f"{kind}.{item.name or item.id}"


def joint_name(model: Any, joint: Any) -> str:
    """A free joint's state is its body's, and often only the body has a name."""
    is_free = joint.type[0] == mujoco.mjtJoint.mjJNT_FREE.value
    return object_name("body", model.body(joint.bodyid[0])) if is_free else object_name("joint", joint)


def stated_noise(model: Any) -> dict[str, float]:
    """Each `<sensor noise=...>`, which MuJoCo stores and does not apply."""
    pairs = zip(_sensors(model), model.sensor_noise.tolist(), strict=True)
    return {entry: noise for quantity, noise in pairs if noise for entry in quantity.entries()}


def _joint_quantities(model: Any, joint: Any) -> list[Quantity]:
    name, freedom = joint_name(model, joint), len(joint.damping)
    kinds = {6: FRAME_PARTS, 3: ("orientation", "angular_velocity"), 1: ("position", "velocity")}[freedom]
    return [Quantity(f"{name}.{kind}", FRAME_PARTS[kind] if freedom > 1 else ()) for kind in kinds]


def _state(model: Any) -> Iterator[Quantity]:
    quantities = [item for index in range(model.njnt) for item in _joint_quantities(model, model.joint(index))]
    yield from sorted(quantities, key=lambda quantity: quantity.name.endswith("velocity"))
    for index, size in enumerate(model.actuator_actnum):
        if size:
            yield Quantity(f"{object_name('actuator', model.actuator(index))}.activation", _numbered(size))


def _derived(model: Any) -> Iterator[Quantity]:
    for kind, first, count in (("body", 1, model.nbody), ("site", 0, model.nsite)):
        for index in range(first, count):
            yield from _frame_quantities(object_name(kind, getattr(model, kind)(index)), kind == "body", index)
    yield from _sensors(model)
    for index in range(model.ngeom):
        name = f"{object_name('geom', model.geom(index))}.position"
        yield Quantity(name, AXES, lambda _, data, index=index: data.geom_xpos[index], Stage.POSITION)
    for index, (first, size) in enumerate(zip(model.actuator_outadr, model.actuator_outnum, strict=True)):
        name, part = f"{object_name('actuator', model.actuator(index))}.force", slice(first, first + size)
        yield Quantity(name, _numbered(size), lambda _, data, part=part: data.actuator_force[part], Stage.FORCE)


def _sensors(model: Any) -> Iterator[Quantity]:
    for index, datatype in enumerate(model.sensor_datatype):
        is_rotation = datatype == mujoco.mjtDataType.mjDATATYPE_QUATERNION.value
        parts = QUATERNION_PARTS if is_rotation else _numbered(model.sensor_dim[index])
        name = object_name("sensor", model.sensor(index))
        yield Quantity(name, parts, lambda _, data, index=index: data.sensor(index).data, Stage.FORCE)


def _numbered(size: int) -> tuple[str, ...]:
    return tuple(map(str, range(size))) if size > 1 else ()


def _frame_quantities(name: str, is_body: bool, index: int) -> Iterator[Quantity]:
    def orientation(model: Any, data: Any) -> Float[np.ndarray, "4"]:
        if is_body:
            return data.xquat[index]
        rotation = np.empty(4)  # unlike one made from the site's matrix, this never changes sign between two steps
        mujoco.mju_mulQuat(rotation, data.xquat[model.site_bodyid[index]], model.site_quat[index])
        return rotation

    def twist(model: Any, data: Any, own_axes: bool) -> Float[np.ndarray, "6"]:
        result, frame = np.empty(6), mujoco.mjtObj.mjOBJ_XBODY if is_body else mujoco.mjtObj.mjOBJ_SITE
        mujoco.mj_objectVelocity(model, data, frame, index, result, own_axes)
        return result

    readers: dict[str, tuple[Reader, Stage]] = {
        "position": (lambda _, data: (data.xpos if is_body else data.site_xpos)[index], Stage.POSITION),
        "orientation": (orientation, Stage.POSITION),
        "velocity": (lambda model, data: twist(model, data, False)[3:], Stage.VELOCITY),
        "angular_velocity": (lambda model, data: twist(model, data, True)[:3], Stage.VELOCITY),
        "gravity": (lambda _, data: -(data.xmat if is_body else data.site_xmat)[index, 6:], Stage.POSITION),
        "local_velocity": (lambda model, data: twist(model, data, True)[3:], Stage.VELOCITY),
    }
    for kind, (read, stage) in readers.items():
        yield Quantity(f"{name}.{kind}", FRAME_PARTS.get(kind, AXES), read, stage)


def _aliases(model: Any) -> dict[str, str]:
    """An object's bare name means where it is, and a free joint's name means its body."""
    aliases = {
        quantity.name.rpartition(".")[0]: quantity.name
        for quantity in _derived(model)
        if quantity.name.endswith(".position")
    }
    for joint in map(model.joint, range(model.njnt)):
        quantities, typed, own = _joint_quantities(model, joint), object_name("joint", joint), joint_name(model, joint)
        aliases[typed] = quantities[0].name
        if typed != own:
            names = (name for quantity in quantities for name in (quantity.name, *quantity.entries()))
            aliases |= {typed + name.removeprefix(own): name for name in names}
    return aliases
