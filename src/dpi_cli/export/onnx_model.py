"""A controller as an ONNX graph, from a batch of observations to a batch of actions."""

import contextlib
import importlib
import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from dpi_cli.errors import UserError
from dpi_cli.export.graph import Symbol, trace
from dpi_cli.export.loaded import Step
from dpi_cli.policies.deployment import Deployment

# The onnx package defaults to versions that are newer than most runtimes.
OPSET = 17
IR_VERSION = 8
OPERATORS = {
    "add": ("Add", {}),
    "subtract": ("Sub", {}),
    "multiply": ("Mul", {}),
    "divide": ("Div", {}),
    "minimum": ("Min", {}),
    "maximum": ("Max", {}),
    "tanh": ("Tanh", {}),
    "abs": ("Abs", {}),
    "sin": ("Sin", {}),
    "cos": ("Cos", {}),
    "floor": ("Floor", {}),
    "matmul": ("MatMul", {}),
    "take": ("Gather", {"axis": 1}),
    "concat": ("Concat", {"axis": 1}),
}


def _from_extra(name: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module(name)
    except ImportError:
        raise UserError("--format onnx needs the onnx extra: pip install onnx onnxruntime") from None


def write(deployment: Deployment) -> bytes:
    onnx, graph, nodes, constants = _from_extra("onnx"), trace(deployment), [], []
    describe, types = onnx.helper.make_tensor_value_info, onnx.TensorProto

    def apply(operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Inputs are earlier results, by name, or arrays."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                constants.append(onnx.numpy_helper.from_array(np.asarray(value), f"constant{len(constants)}"))
            names.append(value if isinstance(value, str) else constants[-1].name)
        nodes.append(onnx.helper.make_node(operator, names, [output or f"value{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    names: dict[Any, str] = {graph.inputs: "observation", graph.state: "state"}
    if deployment.origin is not None:
        names[graph.inputs] = apply("Cast", apply("Sub", "observation", deployment.origin), to=types.FLOAT)
    for node in graph.nodes:
        operands = [names[item] if isinstance(item, Symbol) else item for item in node.operands]
        if node.operation == "select":
            names[node] = apply("Where", apply("Less", *operands[:2]), *operands[2:])
        elif node.operation == "argmax":
            names[node] = apply("Cast", apply("ArgMax", *operands, axis=1), to=types.FLOAT)
        else:
            operator, attributes = OPERATORS[node.operation]
            names[node] = apply(operator, *operands, **attributes)

    precision = types.FLOAT if deployment.origin is None else types.DOUBLE
    inputs = [describe("observation", precision, ["batch", graph.inputs.width])]
    if deployment.is_discrete:
        apply("Cast", apply("Squeeze", names[graph.outputs], [1]), output="action", to=types.INT64)
        outputs = [describe("action", types.INT64, ["batch"])]
    else:
        apply("Identity", names[graph.outputs], output="action")
        outputs = [describe("action", types.FLOAT, ["batch", graph.outputs.width])]
    if graph.state:
        apply("Identity", names[graph.next_state], output="next_state")
        inputs.append(describe("state", types.FLOAT, ["batch", graph.state.width]))
        outputs.append(describe("next_state", types.FLOAT, ["batch", graph.state.width]))

    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "controller", inputs, outputs, constants),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="dpi",
    )
    facts = {
        "observation_names": deployment.input_names,
        "action_names": deployment.output_names,
        "control_period": deployment.control_period,
        "pd_gains": {name: {"kp": kp, "kd": kd} for name, kp, kd in deployment.pd_gains},
    }
    onnx.helper.set_model_props(model, {name: json.dumps(value) for name, value in facts.items()})
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()


@contextlib.contextmanager
def loaded(content: bytes, deployment: Deployment) -> Iterator[Step]:
    runtime = _from_extra("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])

    def step(observation: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        feed = {"observation": observation[None].astype(np.float32 if deployment.origin is None else np.float64)}
        actions, *states = session.run(None, feed | ({"state": state[None]} if state.size else {}))
        return actions[0], states[0][0] if states else state

    yield step
