"""The observation of a user's MuJoCo model: `qpos`, `qvel`, `act`, and then whatever else was asked for by name."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np
from jaxtyping import Float

from dpi_cli.errors import UserError, unknown_name
from dpi_cli.tasks.known_cost import QUATERNION_PARTS, groups_of

AXES = ("x", "y", "z")
FRAME_PARTS = {"position": AXES, "orientation": QUATERNION_PARTS, "velocity": AXES, "angular_velocity": AXES}
"""Angular velocity is in the frame's own axes and the rest in the world's, as in a free joint's state."""

Reader = Callable[[Any, Any], Float[np.ndarray, " part"]]


class Quantity(NamedTuple):
    name: str
    parts: tuple[str, ...]
    read: Reader | None = None
    """From (model, data). Parts of the state need none."""

    def entries(self) -> list[str]:
        return [f"{self.name}.{part}" for part in self.parts] or [self.name]


class Layout:
    def __init__(self, model: Any, wanted: Iterable[str], hidden: Iterable[str]) -> None:
        state, self.aliases = list(_state(model)), _aliases(model)
        self.offered = [quantity for quantity in _derived(model) if all(quantity.name != own.name for own in state)]
        owners = {name: quantity for quantity in state + self.offered for name in (quantity.name, *quantity.entries())}
        asked = set()
        for name in wanted:
            if self.aliases.get(name, name) not in owners:
                raise _unknown(name, [*owners, *self.aliases])
            asked.add(owners[self.aliases.get(name, name)].name)
        derived = [quantity for quantity in self.offered if quantity.name in asked]
        self._readers = [quantity.read for quantity in derived if quantity.read]
        names = [entry for quantity in state + derived for entry in quantity.entries()]
        groups, self._shown = groups_of(names), np.ones(len(names), bool)
        for name in hidden:
            if self.aliases.get(name, name) not in groups:
                raise unknown_name("env.hide entry", name, groups)
            self._shown[groups[self.aliases.get(name, name)]] = False
        self.names = tuple(name for name, shown in zip(names, self._shown, strict=True) if shown)

    def observe(self, model: Any, data: Any) -> Float[np.ndarray, " state"]:
        if self._readers:  # a step leaves frames and sensors as they were before its last integration
            mujoco.mj_forward(model, data)
        derived = [read(model, data) for read in self._readers]
        return np.concatenate([data.qpos, data.qvel, data.act, *derived])[self._shown]


def _unknown(name: str, known: list[str]) -> UserError:
    """Blame the first part of `kind.object.quantity` that is wrong."""
    kind, _, rest = name.partition(".")
    objects = {entry.split(".")[1] for entry in known if entry.startswith(f"{kind}.")}
    if objects and (item := rest.partition(".")[0]) not in objects:
        return unknown_name(kind, item, objects)
    if kind in ("joint", "body", "site", "sensor", "actuator") and not objects:
        return UserError(f"'{name}' names a {kind}, and the model has none to observe. 'dpi check' prints its names.")
    siblings = [entry for entry in known if entry.startswith(f"{kind}.{rest.partition('.')[0]}.")]
    return unknown_name("quantity", name, siblings or [*known, "action"])


def _name(kind: str, item: Any) -> str:
    return f"{kind}.{item.name or item.id}"


def _joint_name(model: Any, joint: Any) -> str:
    """A free joint's state is its body's, and often only the body has a name."""
    is_free = joint.type[0] == mujoco.mjtJoint.mjJNT_FREE.value
    return _name("body", model.body(joint.bodyid[0])) if is_free else _name("joint", joint)


def _joint_quantities(model: Any, joint: Any) -> list[Quantity]:
    name, freedom = _joint_name(model, joint), len(joint.damping)
    kinds = {6: FRAME_PARTS, 3: ("orientation", "angular_velocity"), 1: ("position", "velocity")}[freedom]
    return [Quantity(f"{name}.{kind}", FRAME_PARTS[kind] if freedom > 1 else ()) for kind in kinds]


def _state(model: Any) -> Iterator[Quantity]:
    quantities = [item for index in range(model.njnt) for item in _joint_quantities(model, model.joint(index))]
    yield from sorted(quantities, key=lambda quantity: quantity.name.endswith("velocity"))
    for index, size in enumerate(model.actuator_actnum):
        if size:
            yield Quantity(f"{_name('actuator', model.actuator(index))}.activation", _numbered(size))


def _derived(model: Any) -> Iterator[Quantity]:
    for kind, first, count in (("body", 1, model.nbody), ("site", 0, model.nsite)):
        for index in range(first, count):
            for quantity, read in _frame_readers(kind, index).items():
                yield Quantity(f"{_name(kind, getattr(model, kind)(index))}.{quantity}", FRAME_PARTS[quantity], read)
    for index, datatype in enumerate(model.sensor_datatype):
        is_rotation = datatype == mujoco.mjtDataType.mjDATATYPE_QUATERNION.value
        parts = QUATERNION_PARTS if is_rotation else _numbered(model.sensor_dim[index])
        yield Quantity(
            _name("sensor", model.sensor(index)), parts, lambda _, data, index=index: data.sensor(index).data
        )


def _numbered(size: int) -> tuple[str, ...]:
    return tuple(map(str, range(size))) if size > 1 else ()


def _frame_readers(kind: str, index: int) -> dict[str, Reader]:
    is_body = kind == "body"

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

    return {
        "position": lambda model, data: (data.xpos if is_body else data.site_xpos)[index],
        "orientation": orientation,
        "velocity": lambda model, data: twist(model, data, False)[3:],
        "angular_velocity": lambda model, data: twist(model, data, True)[:3],
    }


def _aliases(model: Any) -> dict[str, str]:
    """An object's bare name means where it is, and a free joint's name means its body."""
    aliases = {
        quantity.name.rpartition(".")[0]: quantity.name
        for quantity in _derived(model)
        if quantity.name.endswith(".position")
    }
    for joint in map(model.joint, range(model.njnt)):
        quantities, typed, own = _joint_quantities(model, joint), _name("joint", joint), _joint_name(model, joint)
        aliases[typed] = quantities[0].name
        if typed != own:
            names = (name for quantity in quantities for name in (quantity.name, *quantity.entries()))
            aliases |= {typed + name.removeprefix(own): name for name in names}
    return aliases
