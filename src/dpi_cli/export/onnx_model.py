"""A controller as an ONNX graph, from a batch of float32 observations to a batch of actions."""

import contextlib
import importlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dpi_cli.errors import UserError
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.storage import SavedPolicy

# The onnx package defaults to versions that are newer than most runtimes.
OPSET = 17
IR_VERSION = 8


def _from_extra(name: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module(name)
    except ImportError:
        raise UserError("--format onnx needs the onnx extra: pip install onnx onnxruntime") from None


def write(saved: SavedPolicy, controller: Controller) -> bytes:
    onnx = _from_extra("onnx")
    network, action_transform, nodes, constants = controller.network, controller.action_transform, [], []

    def apply(operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Inputs are earlier results, by name, or arrays."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                constants.append(onnx.numpy_helper.from_array(np.asarray(value), f"constant{len(constants)}"))
            names.append(value if isinstance(value, str) else constants[-1].name)
        nodes.append(onnx.helper.make_node(operator, names, [output or f"value{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    x = apply("Div", apply("Sub", "observation", controller.normalizer.mean), controller.normalizer.scale)
    for index, (weights, biases) in enumerate(zip(network.weights, network.biases, strict=True)):
        if index:
            x = apply("Tanh", x) if network.activation == "tanh" else apply("Mul", x, apply("Sigmoid", x))
        x = apply("Gemm", x, weights, biases)

    describe, types = onnx.helper.make_tensor_value_info, onnx.TensorProto
    if action_transform.squash == "argmax":
        apply(
            "Add", apply("ArgMax", x, axis=1, keepdims=0), np.asarray(action_transform.low, np.int64), output="action"
        )
        action = describe("action", types.INT64, ["batch"])
    else:
        if action_transform.squash == "tanh":
            x = apply("Where", np.isfinite(action_transform.high - action_transform.low), apply("Tanh", x), x)
        x = apply("Add", apply("Mul", x, action_transform.half_range), action_transform.centre)
        apply("Min", apply("Max", x, action_transform.low), action_transform.high, output="action")
        action = describe("action", types.FLOAT, ["batch", len(action_transform.low)])

    observation = describe("observation", types.FLOAT, ["batch", len(saved.observation_names)])
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "controller", [observation], [action], constants),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="dpi",
    )
    facts = {"observation_names": saved.observation_names, "control_period": saved.control_period}
    onnx.helper.set_model_props(model, {name: json.dumps(value) for name, value in facts.items()})
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()


@contextlib.contextmanager
def loaded(content: bytes, actions: int) -> Iterator[Callable[[np.ndarray], np.ndarray]]:
    runtime = _from_extra("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    yield lambda observations: session.run(None, {"observation": observations})[0]
