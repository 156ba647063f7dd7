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
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dpi_cli.errors import UserError
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.storage import SavedPolicy

ACTIVATIONS = {"tanh": "tanhf({x})", "silu": "{x} / (1.0f + expf(-{x}))"}

TEMPLATE = """/* A controller trained by dpi. It is C99, keeps no state, allocates nothing, and needs only -lm.
 *
 * Call dpi_act {when}.
 *
 * Inputs, in order:
{inputs}
 *
 * Outputs, in the environment's own units:
{outputs}
 */
#include <math.h>

#define DPI_OBSERVATION_SIZE {observations}
#define DPI_ACTION_SIZE {actions}
{period}

void dpi_act(const float observation[DPI_OBSERVATION_SIZE], float action[DPI_ACTION_SIZE]);

{constants}

void dpi_act(const float observation[DPI_OBSERVATION_SIZE], float action[DPI_ACTION_SIZE])
{{
    float {buffers};
    int i, j;

    for (i = 0; i < DPI_OBSERVATION_SIZE; i++) x0[i] = (observation[i] - dpi_mean[i]) / dpi_scale[i];
{layers}
{output}
}}
"""

# With fixed bounds and the outputs innermost, compilers vectorise this without reordering any sum.
LAYER = """
    for (j = 0; j < {outputs}; j++) x{next}[j] = 0.0f;
    for (i = 0; i < {inputs}; i++)
        for (j = 0; j < {outputs}; j++) x{next}[j] += x{index}[i] * dpi_weights{index}[i * {outputs} + j];
    for (j = 0; j < {outputs}; j++) x{next}[j] += dpi_biases{index}[j];
"""

CONTINUOUS = """    for (j = 0; j < DPI_ACTION_SIZE; j++) {{
        float value = dpi_centre[j] + dpi_half_range[j] * {squashed};
        action[j] = value < dpi_low[j] ? dpi_low[j] : value > dpi_high[j] ? dpi_high[j] : value;
    }}"""

DISCRETE = """    for (i = 0, j = 1; j < {choices}; j++)
        if ({x}[j] > {x}[i]) i = j;
    action[0] = dpi_low[0] + (float)i;"""


def _number(value: np.float32) -> str:
    return f"{np.format_float_scientific(value, trim='0')}f".replace("inff", "INFINITY")


def _constant(name: str, array: Any) -> str:
    values = np.asarray(array, np.float32).ravel()
    lines = textwrap.wrap(", ".join(map(_number, values)), 116, break_on_hyphens=False)
    return "\n    ".join([f"static const float dpi_{name}[{len(values)}] = {{", *lines]) + "\n};"


def write(saved: SavedPolicy, controller: Controller) -> bytes:
    network, action_transform, period = controller.network, controller.action_transform, saved.control_period
    constants = {"mean": controller.normalizer.mean, "scale": controller.normalizer.scale, "low": action_transform.low}
    sizes, layers = [len(saved.observation_names), *map(len, network.biases)], ""
    for index, (weights, biases) in enumerate(zip(network.weights, network.biases, strict=True)):
        constants |= {f"weights{index}": weights, f"biases{index}": biases}
        layers += LAYER.format(index=index, next=index + 1, inputs=sizes[index], outputs=len(biases))
        if index + 1 < len(network.biases):
            value = f"x{index + 1}[j]"
            activated = ACTIVATIONS[network.activation].format(x=value)
            layers += f"    for (j = 0; j < {len(biases)}; j++) {value} = {activated};\n"

    last = f"x{len(network.biases)}"
    if action_transform.squash == "argmax":
        output = DISCRETE.format(x=last, choices=sizes[-1])
    else:
        constants |= {
            "high": action_transform.high,
            "centre": action_transform.centre,
            "half_range": action_transform.half_range,
        }
        squashed = f"(isfinite(dpi_high[j] - dpi_low[j]) ? tanhf({last}[j]) : {last}[j])"
        output = CONTINUOUS.format(squashed=squashed if action_transform.squash == "tanh" else f"{last}[j]")

    # Percent-encoding leaves nothing in a name that could end the comment.
    names = [urllib.parse.quote(name, safe=" ") for name in saved.observation_names]
    kind = "a whole number " if action_transform.squash == "argmax" else ""
    limits = zip(np.asarray(action_transform.low), np.asarray(action_transform.high), strict=True)
    return TEMPLATE.format(
        when=f"every {period!r} seconds, and hold its action in between" if period else "once in each step",
        inputs="\n".join(f" *{index:>5}  {name}" for index, name in enumerate(names)),
        outputs="\n".join(f" *{index:>5}  {kind}from {low:g} to {high:g}" for index, (low, high) in enumerate(limits)),
        observations=sizes[0],
        actions=len(action_transform.low),
        period=f"#define DPI_CONTROL_PERIOD {period!r}" if period else "/* The control period is unknown. */",
        constants="\n".join(_constant(name, array) for name, array in constants.items()),
        buffers=", ".join(f"x{index}[{size}]" for index, size in enumerate(sizes)),
        layers=layers,
        output=output,
    ).encode()


@contextlib.contextmanager
def loaded(content: bytes, actions: int) -> Iterator[Callable[[np.ndarray], np.ndarray] | None]:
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
        act.argtypes, act.restype = [np.ctypeslib.ndpointer(np.float32, flags="C")] * 2, None

        def run(observations: np.ndarray) -> np.ndarray:
            results = np.empty((len(observations), actions), np.float32)
            for observation, action in zip(observations, results, strict=True):
                act(observation, action)
            return results

        yield run
