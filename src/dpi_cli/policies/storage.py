"""Policies as safetensors files: named arrays, and a JSON description in the header."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors

from dpi_cli.core.finite import TablePolicy
from dpi_cli.core.policy import Policy
from dpi_cli.core.sensing import Integrator, Sensing
from dpi_cli.core.task import TaskSpec
from dpi_cli.core.wiring import ControlLaw, Wiring
from dpi_cli.errors import UserError
from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.networks.tensors import encode_tensors, named_arrays, read_tensors
from dpi_cli.numerics.arrays import host_copy
from dpi_cli.policies.controller import ActionTransform, Controller


class SavedPolicy(NamedTuple):
    policy: Policy
    """With NumPy arrays as leaves."""
    observation_names: tuple[str, ...]
    control_period: float | None
    iteration: int
    action_names: tuple[str, ...] | None = None
    action_centre: tuple[float, ...] | None = None
    observation_origin: tuple[float, ...] | None = None
    wiring: Wiring | None = None

    @classmethod
    def of(cls, policy: Policy, spec: TaskSpec, iteration: int = 0) -> Self:
        centre = None if spec.action_centre is None else tuple(np.asarray(spec.action_centre).tolist())
        facts = spec.action_names, centre, spec.observation_origin, spec.structure.wiring if spec.structure else None
        return cls(host_copy(policy), spec.observation_names, spec.control_period, iteration, *facts)


class Format(NamedTuple):
    policy_type: type[Policy]
    describe: Callable[[Any], dict[str, Any]]
    rebuild: Callable[[Mapping[str, Any], Mapping[str, Any]], Policy]


def _describe_controller(controller: Controller) -> dict[str, Any]:
    network = controller.network
    return {
        "layers": len(network.weights),
        "activation": network.activation,
        "squash": controller.action_transform.squash,
    }


def _rebuild_controller(arrays: Mapping[str, Any], header: Mapping[str, Any]) -> Controller:
    def layers(name: str) -> tuple[Any, ...]:
        return tuple(arrays[f"network.{name}.{index}"] for index in range(header["layers"]))

    if header["activation"] not in ("tanh", "silu") or header["squash"] not in ("tanh", "clip", "argmax"):
        raise ValueError("its activation or squashing is unknown")
    limits = {name: arrays[f"action_transform.{name}"] for name in ("low", "high", "centre", "half_range")}
    return Controller(
        Normalizer(arrays["normalizer.mean"], arrays["normalizer.deviation"], arrays["normalizer.scale"]),
        Mlp(layers("weights"), layers("biases"), header["activation"]),
        ActionTransform(squash=header["squash"], **limits),
    )


def _rebuild_wiring(arrays: Mapping[str, Any], names: Mapping[str, Any]) -> Wiring:
    def rebuilt(kind: Any, prefix: str, **given: Any) -> Any:
        fields = (field.name for field in dataclasses.fields(kind))
        return kind(*(given[name] if name in given else arrays[f"{prefix}.{name}"] for name in fields))

    sensing = None
    if "raw_names" in names:
        prefix = "wiring.sensing.integrator"
        integrator = rebuilt(Integrator, prefix) if f"{prefix}.rates" in arrays else None
        sensing = rebuilt(
            Sensing, "wiring.sensing", input_names=tuple(map(str, names["raw_names"])), integrator=integrator
        )
    given: dict[str, Any] = {key: tuple(map(str, names[key])) for key in ("input_names", "output_names")}
    given["pd_gains"] = tuple((str(name), float(kp), float(kd)) for name, kp, kd in names.get("pd_gains", ()))
    return rebuilt(Wiring, "wiring", law=rebuilt(ControlLaw, "wiring.law"), sensing=sensing, **given)


FORMATS = {
    "controller": Format(Controller, _describe_controller, _rebuild_controller),
    "table": Format(TablePolicy, lambda policy: {}, lambda arrays, header: TablePolicy(arrays["probabilities"])),
}


def encode_policy(policy: Policy, spec: TaskSpec, iteration: int) -> bytes:
    kind = next(kind for kind, format in FORMATS.items() if isinstance(policy, format.policy_type))
    header = {
        "kind": kind,
        "iteration": iteration,
        "observation_names": spec.observation_names,
        "control_period": spec.control_period,
        "action_names": spec.action_names,
        "action_centre": None if spec.action_centre is None else np.asarray(spec.action_centre).tolist(),
        "observation_origin": spec.observation_origin,
    }
    arrays = named_arrays(policy)
    if wiring := spec.structure and spec.structure.wiring:
        arrays |= named_arrays({"wiring": wiring})
        header["wiring"] = {
            "input_names": wiring.input_names,
            "output_names": wiring.output_names,
            "pd_gains": wiring.pd_gains,
        } | ({"raw_names": wiring.sensing.input_names} if wiring.sensing else {})
    return encode_tensors(arrays, header | FORMATS[kind].describe(policy))


def load_policy(path: Path) -> SavedPolicy:
    try:
        arrays, header = read_tensors(path)
        policy = FORMATS[header["kind"]].rebuild(arrays, header)
        period = None if header["control_period"] is None else float(header["control_period"])
        optional = {"action_names": str, "action_centre": float, "observation_origin": float}
        return SavedPolicy(
            policy,
            tuple(map(str, header["observation_names"])),
            period,
            int(header["iteration"]),
            **{name: tuple(map(kind, header[name])) for name, kind in optional.items() if header.get(name)},
            wiring=_rebuild_wiring(arrays, header["wiring"]) if "wiring" in header else None,
        )
    except FileNotFoundError:
        raise UserError(f"There is no policy at {path}. Train the run first.") from None
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged or is not a dpi policy ({error}). Restore it, or train again.") from None
