"""From `algo.expert` to an expert that fits the task."""

import contextlib
import operator
import os
import runpy
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from dpi_cli.algorithms.imitation.expert_source import FORMS, locate_expert
from dpi_cli.algorithms.imitation.experts import ActionFunction, CheckedFunction, Expert, FunctionExpert, PolicyExpert
from dpi_cli.algorithms.imitation.ilqr import TrackingController, solve_ilqr
from dpi_cli.algorithms.imitation.settings import ImitationSettings
from dpi_cli.algorithms.imitation.stable_baselines import StableBaselinesModel
from dpi_cli.core.finite import FiniteSpec, TablePolicy
from dpi_cli.core.task import Task, TaskSpec
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.numerics.riccati import Quadratic
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.storage import load_policy
from dpi_cli.settings import user_code
from dpi_cli.tasks.builtin.two_stage import TwoStage
from dpi_cli.tasks.jax_task import JaxTask

ValueFunction = Callable[[Float[np.ndarray, "batch state"], Float[np.ndarray, "batch action"]], Any]
ANOTHER = "Give an expert made for this environment."


class LoadedExpert(NamedTuple):
    expert: Expert
    cost_to_go: TrackingController | ValueFunction | None = None
    """The expert's own, if it has one."""


def load_expert(settings: ImitationSettings, task: Task) -> LoadedExpert:
    source, spec = locate_expert(settings.expert), task.spec
    if source.kind == "builtin":
        controller = _built_in(task)
        return LoadedExpert(PolicyExpert(controller, spec.action_low, spec.action_high), controller)
    if source.kind == "run":
        return LoadedExpert(_from_run(Path(source.text), spec))
    if source.kind == "stable_baselines":
        model = StableBaselinesModel(Path(source.text), settings.normalizer, spec)
        function, values = model.actions, model.costs_to_go if model.has_action_values else None
    else:
        function, values = (_from_python if source.kind == "python" else _from_onnx)(source.text, spec)
    checked = CheckedFunction(source.text, function, spec)
    with np.errstate(all="ignore"):
        checked.shaped(np.full((1, spec.observation_size), 0 if isinstance(spec, FiniteSpec) else 0.01, np.float32))
    return LoadedExpert(FunctionExpert(checked), values)


def _built_in(task: Task) -> TrackingController:
    if isinstance(task, TwoStage):
        return _two_stage_expert(task.spec)
    if not isinstance(task, JaxTask) or task.spec.cost is None:
        raise UserError(f"This environment has no built-in expert. Set algo.expert to {FORMS.partition(', ')[2]}.")
    controller = jax.device_get(solve_ilqr(task))
    if not np.isfinite(controller.feedback).all():
        raise UserError("iLQR found no controller for these settings of the environment. Name one with algo.expert.")
    return controller


def _two_stage_expert(spec: TaskSpec) -> TrackingController:
    """a = s. It mends any first action, so the cost-to-go is 0 at the first stage and (s - a)^2 at the second."""
    miss = np.array([1.0, 0.0, -1.0])
    cost_to_go = np.zeros((2, 3)), np.stack([np.zeros((3, 3)), 2 * np.outer(miss, miss)])
    plan: Any = np.zeros((2, 2)), np.zeros((2, 1)), np.tile([1.0, 0.0], (2, 1, 1)), Quadratic._make(cost_to_go)
    return TrackingController(*jax.tree.map(np.float32, plan), low=spec.action_low, high=spec.action_high)


def _from_run(path: Path, spec: TaskSpec) -> PolicyExpert:
    saved = load_policy(path)
    policy, fits = saved.policy, False
    if isinstance(policy, TablePolicy):
        made_for = "a finite MDP with {} states and {} actions".format(*policy.probabilities.shape)
        fits = isinstance(spec, FiniteSpec) and spec.costs.shape == policy.probabilities.shape
    else:
        assert isinstance(policy, Controller)
        outputs, discrete = len(policy.network.biases[-1]), policy.action_transform.squash == "argmax"
        made_for = _shape(len(saved.observation_names), outputs, discrete)
    needed = _shape(spec.observation_size, spec.choices or spec.action_size, spec.choices is not None)
    if not fits and made_for != needed:
        raise UserError(f"The expert {path} is for {made_for}, and this environment has {needed}. {ANOTHER}")
    for theirs, ours in zip(saved.observation_names, spec.observation_names, strict=True):
        if theirs != ours and not (theirs.isdecimal() or ours.isdecimal()):
            raise UserError(f"{path} observes {theirs} where this environment gives {ours}. {ANOTHER}")
    if isinstance(policy, Controller):  # the two tasks may measure their observations from different origins
        shift = np.subtract(saved.observation_origin or 0.0, spec.observation_origin or 0.0)
        policy = eqx.tree_at(lambda own: own.normalizer.mean, policy, np.float32(policy.normalizer.mean + shift))
    return PolicyExpert(policy, spec.action_low, spec.action_high)


def _shape(observations: int, actions: int, discrete: bool) -> str:
    return f"{observations} observations and {actions} {'choices' if discrete else 'actions'}"


def _refuse_wired_export(name: str, is_export: bool, spec: TaskSpec) -> None:
    """In the task language, an export takes the plant's readings and gives its controls, which a policy does not."""
    if is_export and spec.structure and spec.structure.wiring:
        raise UserError(f"{name} was exported for the plant, and cannot act in this task. Give its run directory.")


def _from_python(text: str, spec: TaskSpec) -> tuple[ActionFunction, ValueFunction | None]:
    """`function(observation) -> action`, which may carry `function.cost_to_go(observation, action) -> number`."""
    module, _, name = text.rpartition(":")
    function = _from_file(Path(module), name) if module.endswith(".py") else user_code.load(text, "algo.expert")
    _refuse_wired_export(text, {"OBSERVATION_NAMES", "PD_GAINS"} <= getattr(function, "__globals__", {}).keys(), spec)

    def row_by_row(function: Callable[..., Any]) -> Callable[..., Any]:
        def mapped(*batches: np.ndarray) -> list[Any]:
            with user_code.own_precision() if user_code.chose_x64() else contextlib.nullcontext():
                return [function(*(row.astype(float) for row in rows)) for rows in zip(*batches, strict=True)]

        return mapped

    return row_by_row(function), row_by_row(function.cost_to_go) if hasattr(function, "cost_to_go") else None


def _from_file(path: Path, name: str) -> Any:
    user_code.search_in([path.parent])
    try:
        with user_code.own_precision():
            module = types.SimpleNamespace(**runpy.run_path(str(path)))
    except (Exception, SystemExit) as error:
        raise UserError(f"Cannot load the expert {path}. {user_code.describe_fault(error)}") from None
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        raise unknown_name(f"name in {path}", name, (item for item in vars(module) if item[0] != "_")) from None


def _from_onnx(path: str, spec: TaskSpec) -> tuple[ActionFunction, None]:
    """The model's only input is the observation, with or without a batch axis. Its first output is the action."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime as runtime

    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise UserError(f"The expert {path} is not an ONNX model that can be run. Export it again. {error}") from None
    _refuse_wired_export(path, session.get_modelmeta().producer_name == "dpi", spec)
    if len(session.get_inputs()) != 1:
        raise UserError(
            f"The expert {path} has {len(session.get_inputs())} inputs. Export it with one: the observation."
        )
    entry, output = session.get_inputs()[0], session.get_outputs()[0].name
    dtype = np.float64 if entry.type == "tensor(double)" else np.float32

    def run(observations: Float[np.ndarray, "*batch state"]) -> Any:
        if isinstance(size := entry.shape[-1], int) and size != observations.shape[-1]:
            raise ValueError(f"it takes {size}")
        return session.run([output], {entry.name: observations.astype(dtype)})[0]

    if len(entry.shape) == 2 and entry.shape[0] != 1:
        return run, None
    return lambda rows: [np.ravel(run(row[None] if len(entry.shape) == 2 else row)) for row in rows], None
