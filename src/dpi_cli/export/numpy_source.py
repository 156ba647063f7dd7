"""A controller as one Python file that needs only NumPy."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dpi_cli.policies.controller import Controller
from dpi_cli.policies.storage import SavedPolicy

ACTIVATIONS = {"tanh": "np.tanh(x)", "silu": "0.5 * x * (1 + np.tanh(0.5 * x))"}
ACTIONS = {
    "tanh": "np.clip(_CENTRE + _HALF_RANGE * np.where(np.isfinite(_HIGH - _LOW), np.tanh(x), x), _LOW, _HIGH)",
    "clip": "np.clip(_CENTRE + _HALF_RANGE * x, _LOW, _HIGH)",
    "argmax": "int(_LOW[0]) + np.argmax(x, axis=-1)",
}

TEMPLATE = '''"""A controller trained by dpi. Call act(observation) once every CONTROL_PERIOD seconds."""

import numpy as np
from numpy import inf

CONTROL_PERIOD = {period!r}
OBSERVATION_NAMES = {names!a}


def act(observation):
    """The action, in the environment's units and limits. Takes one observation, or a batch of them."""
    x = np.asarray(observation, np.float32)
    if x.shape[-1:] != (len(OBSERVATION_NAMES),):
        raise ValueError(f"expected {{len(OBSERVATION_NAMES)}} numbers in an observation, got shape {{x.shape}}")
    x = (x - _MEAN) / _SCALE
    for weight, bias in _LAYERS[:-1]:
        x = x @ weight + bias
        x = {activation}
    x = x @ _LAYERS[-1][0] + _LAYERS[-1][1]
    return {action}


{constants}
_LAYERS = [
{layers}
]
'''


def _literal(array: Any) -> str:
    return f"np.array({np.asarray(array).tolist()}, np.float32)"


def write(saved: SavedPolicy, controller: Controller) -> bytes:
    normalizer, network, action_transform = controller.normalizer, controller.network, controller.action_transform
    constants = {
        "MEAN": normalizer.mean,
        "SCALE": normalizer.scale,
        "LOW": action_transform.low,
        "HIGH": action_transform.high,
    }
    constants |= {"CENTRE": action_transform.centre, "HALF_RANGE": action_transform.half_range}
    layers = zip(network.weights, network.biases, strict=True)
    return TEMPLATE.format(
        period=saved.control_period,
        names=saved.observation_names,
        activation=ACTIVATIONS[network.activation],
        action=ACTIONS[action_transform.squash],
        constants="\n".join(f"_{name} = {_literal(array)}" for name, array in constants.items()),
        layers="\n".join(f"    ({_literal(weight)}, {_literal(bias)})," for weight, bias in layers),
    ).encode()


@contextlib.contextmanager
def loaded(content: bytes, actions: int) -> Iterator[Callable[[np.ndarray], np.ndarray]]:
    names: dict[str, Any] = {}
    exec(content, names)  # the template above, with only numbers and quoted text put into it
    yield names["act"]
