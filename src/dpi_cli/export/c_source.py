"""A controller as one C99 file that allocates nothing."""

import contextlib
import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
import textwrap
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dpi_cli.errors import UserError
from dpi_cli.export.graph import ELEMENTWISE, Symbol, expression, trace
from dpi_cli.export.loaded import Step
from dpi_cli.policies.deployment import Deployment

FORMS = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "minimum": "dpi_minimum({}, {})",
    "maximum": "dpi_maximum({}, {})",
    "tanh": "tanhf({})",
    "abs": "fabsf({})",
    "sin": "sinf({})",
    "cos": "cosf({})",
    "floor": "floorf({})",
    "select": "({} < {} ? {} : {})",
}
SPARSE_SHARE = 0.2
"""A matrix with fewer non-zero entries than this is written as a list of them."""

TEMPLATE = """/* A controller trained by dpi. It is C99, allocates nothing, and needs only -lm.
 *
 * Call dpi_act {when}.
 * {memory}
 * If an input is NaN or infinite, it gives the controls at rest. Do not compile with -ffast-math, which removes that.
 *
 * Inputs, in order:
{inputs}
 *
 * Outputs, in the plant's own units:
{outputs}
 */
#include <math.h>

{definitions}

{prototypes}

static inline float dpi_minimum(float value, float limit) {{ return limit < value ? limit : value; }}
static inline float dpi_maximum(float value, float limit) {{ return limit > value ? limit : value; }}

{constants}
{reset}
{signature}
{{
{body}
}}
"""
RESET = "void dpi_reset(float state[DPI_STATE_SIZE])"
RESET_BODY = f"\n{RESET}\n{{\n    for (int i = 0; i < DPI_STATE_SIZE; i++) state[i] = 0.0f;\n}}\n"


def _number(value: Any) -> str:
    if value.dtype != np.float32:
        return repr(value.item())
    return f"{np.format_float_scientific(value, trim='0')}f".replace("inff", "INFINITY")


class _Function:
    """The body of `dpi_act`, and the constants that it reads."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.constants: dict[str, str] = {}
        self.names: dict[Any, str] = {}

    def constant(self, values: np.ndarray) -> str:
        kind = {"float32": "float", "float64": "double"}.get(values.dtype.name, "int")
        rows = textwrap.wrap(", ".join(map(_number, values.ravel())), 116, break_on_hyphens=False)
        text = "\n    ".join([f"static const {kind} NAME[{values.size}] = {{", *rows]) + "\n};"
        return self.constants.setdefault(text, f"dpi_c{len(self.constants)}")

    def loop(self, count: int, statement: str) -> None:
        self.lines.append(f"for (int i = 0; i < {count}; i++) {statement};")

    def define(self, node: Symbol) -> None:
        name, (first, *rest) = f"v{len(self.names)}", node.operands
        self.lines.append(f"float {name}[{node.width}] = {{0.0f}};")
        if node.operation in ELEMENTWISE:
            self.loop(node.width, f"{name}[i] = {expression(node, FORMS, self._entry)}")
        elif node.operation == "take":
            self.loop(node.width, f"{name}[i] = {self.names[first]}[{self.constant(rest[0])}[i]]")
        elif node.operation == "concat":
            for part, start in zip(
                node.operands, np.cumsum([0, *(part.width for part in node.operands)]), strict=False
            ):
                self.loop(part.width, f"{name}[{start} + i] = {self.names[part]}[i]")
        elif node.operation == "argmax":
            source = self.names[first]
            self.loop(first.width, f"if ({source}[i] > {source}[(int){name}[0]]) {name}[0] = (float)i")
        else:
            self._multiply(name, self.names[first], rest[0])
        self.names[node] = name

    def _multiply(self, name: str, source: str, matrix: np.ndarray) -> None:
        rows, columns = np.nonzero(matrix)
        if len(rows) < SPARSE_SHARE * matrix.size:
            row, column, value = map(self.constant, (rows, columns, matrix[rows, columns]))
            self.loop(len(rows), f"{name}[{column}[i]] += {source}[{row}[i]] * {value}[i]")
        else:  # With fixed bounds and the outputs innermost, compilers vectorise this without reordering any sum.
            width, weights = matrix.shape[1], self.constant(matrix)
            product = f"{name}[j] += {source}[i] * {weights}[i * {width} + j]"
            self.loop(len(matrix), f"for (int j = 0; j < {width}; j++) {product}")

    def _entry(self, item: Any) -> str | None:
        if isinstance(item, Symbol):
            return f"{self.names[item]}[{'i' if item.width > 1 else 0}]" if item in self.names else None
        return _number(item[0]) if (item == item[0]).all() else f"{self.constant(item)}[i]"


def write(deployment: Deployment) -> bytes:
    graph, function, period = trace(deployment), _Function(), deployment.control_period
    function.names = {graph.inputs: "observation", graph.state: "state"}
    if deployment.origin is not None:
        function.names[graph.inputs], origin = "shifted", function.constant(deployment.origin)
        function.lines.append("float shifted[DPI_OBSERVATION_SIZE];")
        function.loop(graph.inputs.width, f"shifted[i] = (float)(observation[i] - {origin}[i])")
    for node in graph.statements():
        function.define(node)
    function.loop(graph.outputs.width, f"action[i] = {function.names[graph.outputs]}[i]")
    if graph.state:
        function.loop(graph.state.width, f"state[i] = {function.names[graph.next_state]}[i]")

    precision, state = "float" if deployment.origin is None else "double", "float state[DPI_STATE_SIZE], "
    arguments = f"const {precision} observation[DPI_OBSERVATION_SIZE], float action[DPI_ACTION_SIZE]"
    signature = f"void dpi_act({state * bool(graph.state)}{arguments})"
    numbers = {"OBSERVATION_SIZE": graph.inputs.width, "ACTION_SIZE": graph.outputs.width}
    numbers |= {"STATE_SIZE": deployment.state_size, "CONTROL_PERIOD": period}
    return TEMPLATE.format(
        when=f"every {period!r} seconds, and hold its action in between" if period else "once in each step",
        memory="Its memory is `state`: call dpi_reset before each episode." if graph.state else "It keeps no state.",
        inputs="\n".join(f" *{index:>5}  {_quoted(name)}" for index, name in enumerate(deployment.input_names)),
        outputs="\n".join(f" *{index:>5}  {line}" for index, line in enumerate(_describe_outputs(deployment))),
        definitions="\n".join(f"#define DPI_{name} {value!r}" for name, value in numbers.items() if value),
        prototypes=f"{RESET};\n" * bool(graph.state) + f"{signature};",
        constants="\n".join(text.replace("NAME", name) for text, name in function.constants.items()),
        reset=RESET_BODY * bool(graph.state),
        signature=signature,
        body="\n".join(f"    {line}" for line in function.lines),
    ).encode()


def _quoted(name: str) -> str:
    """Percent-encoding leaves nothing in a name that could end the comment."""
    return urllib.parse.quote(name, safe=" ")


def _describe_outputs(deployment: Deployment) -> Iterator[str]:
    law = "; a position target, for torque = {:g} (target - position) - {:g} velocity"
    gains = {name: law.format(kp, kd) for name, kp, kd in deployment.pd_gains}
    for name, low, high in zip(deployment.output_names, *deployment.output_limits(), strict=True):
        span = f"always {low:g}" if low == high else f"from {low:g} to {high:g}"
        yield f"{_quoted(name)}: {'a whole number ' * deployment.is_discrete}{span}{gains.get(name, '')}"


@contextlib.contextmanager
def loaded(content: bytes, deployment: Deployment) -> Iterator[Step | None]:
    """None on a machine without a C compiler."""
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if not shutil.which(compiler[0]):
        yield None
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        source, library = Path(directory, "controller.c"), Path(directory, "controller.so")
        source.write_bytes(content)
        command = [*compiler, "-std=c99", "-O2", "-shared", "-fPIC", source, "-o", library, "-lm"]
        result = subprocess.run(command, capture_output=True, text=True)
        try:
            result.check_returncode()
            act = ctypes.CDLL(str(library)).dpi_act
        except (subprocess.CalledProcessError, OSError) as error:
            cause = (result.stderr.strip() or str(error)).partition("\n")[0]
            raise UserError(
                f"Cannot check the C with {compiler[0]} ({cause}). Set CC to this machine's own compiler."
            ) from None
        act.restype = None

        def step(observation: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            observation = np.array(observation, np.float32 if deployment.origin is None else np.float64)
            action, state = np.empty(len(deployment.output_names), np.float32), state.copy()
            act(*(array.ctypes for array in (state, observation, action) if array.size))
            return action, state

        yield step
