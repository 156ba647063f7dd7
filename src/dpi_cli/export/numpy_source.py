"""A controller as one Python file that needs only NumPy."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from dpi_cli.export.graph import Symbol, expression, trace
from dpi_cli.export.loaded import Step
from dpi_cli.policies.deployment import Deployment

FORMS = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "minimum": "np.minimum({}, {})",
    "maximum": "np.maximum({}, {})",
    "tanh": "np.tanh({})",
    "abs": "np.abs({})",
    "sin": "np.sin({})",
    "cos": "np.cos({})",
    "floor": "np.floor({})",
    "select": "np.where({} < {}, {}, {})",
    "matmul": "{} @ {}",
    "take": "{}[..., {}]",
    "argmax": "np.argmax({}, axis=-1, keepdims=True)",
}

TEMPLATE = '''"""A controller trained by dpi.

Call reset() before each episode, and act(observation) once every CONTROL_PERIOD seconds.{notes}
"""

import numpy as np
from numpy import inf

CONTROL_PERIOD = {period!r}
OBSERVATION_NAMES = {inputs!a}
ACTION_NAMES = {outputs!a}
PD_GAINS = {gains!a}


def reset():
    """Forget the earlier steps."""
    global _state
    _state = np.zeros({state_size}, np.float32)


def act(observation):
    """The controls, in the plant's units and limits. Takes one observation, or a batch of them.

    If an input is NaN or infinite, it gives the controls at rest.
    """
    global _state
    x = np.asarray(observation, np.float64)
    if x.shape[-1:] != (len(OBSERVATION_NAMES),):
        raise ValueError(f"expected {{len(OBSERVATION_NAMES)}} numbers in an observation, got shape {{x.shape}}")
    with np.errstate(all="ignore"):
{body}
    return {result}


{constants}
reset()
'''


def write(deployment: Deployment) -> bytes:
    graph, constants = trace(deployment), {}
    names: dict[Any, str] = {graph.inputs: "x", graph.state: "state"}

    def named(item: Any) -> str | None:
        if isinstance(item, Symbol):
            return names.get(item)
        if item.shape == (1,) and item.dtype == np.float32:
            return f"np.float32({item[0]!s})"
        literal = f"np.array({item.tolist()}, np.{item.dtype.name})"
        return constants.setdefault(literal, f"_C{len(constants)}")

    shifted = "x" if deployment.origin is None else f"(x - np.array({deployment.origin.tolist()}))"
    lines = [f"x = {shifted}.astype(np.float32)"]
    if graph.state:
        lines.append(f"state = np.broadcast_to(_state, (*x.shape[:-1], {graph.state.width}))")
    for index, node in enumerate(graph.statements()):
        if node.operation == "concat":
            lines.append(f"v{index} = np.concatenate([{', '.join(names[part] for part in node.operands)}], -1)")
        else:
            lines.append(f"v{index} = {expression(node, FORMS, named)}")
        names[node] = f"v{index}"
    if graph.next_state:
        lines.append(f"_state = {names[graph.next_state]}")
    result = names[graph.outputs]
    return TEMPLATE.format(
        notes="\nAn action in PD_GAINS is a position target: apply torque = kp (target - position) - kd velocity."
        * bool(deployment.pd_gains),
        period=deployment.control_period,
        inputs=deployment.input_names,
        outputs=deployment.output_names,
        gains={name: {"kp": kp, "kd": kd} for name, kp, kd in deployment.pd_gains},
        state_size=deployment.state_size,
        body="\n".join(f"        {line}" for line in lines),
        result=f"{result}[..., 0].astype(int)[()]" if deployment.is_discrete else result,
        constants="\n".join(f"{name} = {literal}" for literal, name in constants.items()),
    ).encode()


@contextlib.contextmanager
def loaded(content: bytes, deployment: Deployment) -> Iterator[Step]:
    names: dict[str, Any] = {}
    exec(content, names)  # the template above, with only numbers and quoted text put into it

    def step(observation: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not state.any():
            names["reset"]()
        return names["act"](observation), names["_state"]

    yield step
