"""A Stable-Baselines3 model as an expert. Its files are pickles, so only paths that the user names are opened."""

import importlib
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from dpi_cli.algorithms.imitation.settings import NO_NORMALIZER
from dpi_cli.core.task import TaskSpec
from dpi_cli.errors import UserError


class StableBaselinesModel:
    def __init__(self, path: Path, normalizer: str | None, spec: TaskSpec) -> None:
        try:
            saving = importlib.import_module("stable_baselines3.common.save_util")
        except ImportError:
            raise UserError("A Stable-Baselines3 expert needs the sb3 extra: pip install 'dpi-cli[sb3]'.") from None
        self._torch = importlib.import_module("torch")
        self._torch.set_num_threads(1)
        try:
            data, parameters, _ = saving.load_from_zip_file(path, device="cpu")
            # Only the policy is built, so it does not matter which algorithm trained it.
            options = {"use_sde": True} if data.get("use_sde") else {}
            spaces = data["observation_space"], data["action_space"]
            self._policy = data["policy_class"](*spaces, lambda _: 0.0, **options | data["policy_kwargs"])
            self._policy.load_state_dict(parameters["policy"])
        except Exception as error:
            raise UserError(f"Cannot load {path} ({error!s:.200}). Give a Stable-Baselines3 zip.") from None
        if hasattr(self._policy, "lstm_actor"):
            raise UserError(f"The expert {path} is recurrent. Give one whose action depends on the observation alone.")
        self._shape, wanted = spaces[0].shape, (spec.sensed_size, spec.choices)
        if self._shape is None or (np.prod(self._shape), getattr(spaces[1], "n", None)) != wanted:
            raise UserError(
                f"The expert {path} is for observations of shape {self._shape} and the actions {spaces[1]}, which are "
                f"not this environment's ({spec.sensed_size} observations). Give an expert made for it."
            )
        _require_same_limits(path, spaces[1], spec)
        if normalizer is None and _may_be_normalized(data):
            raise UserError(
                f"The expert {path} may have been trained under VecNormalize. Name its statistics, as in "
                f"algo.normalizer=vecnormalize.pkl, or say algo.normalizer={NO_NORMALIZER}."
            )
        self._normalizer = None if normalizer in (None, NO_NORMALIZER) else _load_normalizer(normalizer, self._shape)
        self.has_action_values = hasattr(self._policy, "critic") or hasattr(self._policy, "q_net")

    def actions(self, observations: Float[np.ndarray, "batch state"]) -> Float[np.ndarray, "batch action"]:
        return self._policy.predict(self._normalized(observations), deterministic=True)[0]

    def costs_to_go(
        self, observations: Float[np.ndarray, "batch state"], actions: Float[np.ndarray, "batch action"]
    ) -> Float[np.ndarray, " batch"]:
        """The negated mean of its critics, in the units of the reward that it was trained on."""
        torch, policy = self._torch, self._policy
        inputs = policy.obs_to_tensor(self._normalized(observations))[0]
        with torch.no_grad():
            if hasattr(policy, "q_net"):
                return -policy.q_net(inputs).numpy()[np.arange(len(actions)), actions[:, 0].astype(int)]
            values = policy.critic(inputs, torch.as_tensor(policy.scale_action(actions), dtype=torch.float32))
        critics = values if isinstance(values, tuple) else [values]
        return -np.array([critic.numpy().reshape(len(actions), -1).mean(1) for critic in critics]).mean(0)

    def _normalized(self, observations: Float[np.ndarray, "batch state"]) -> np.ndarray:
        observations = observations.reshape(-1, *self._shape)
        return observations if self._normalizer is None else self._normalizer.normalize_obs(observations)


def _require_same_limits(path: Path, space: Any, spec: TaskSpec) -> None:
    """The file does not record its wrappers, so other limits may be other units or another system."""
    limits = (space.start, space.start + space.n - 1) if spec.choices else (space.low.ravel(), space.high.ravel())
    theirs, ours = np.array(limits, float).reshape(2, -1), np.array([spec.action_low, spec.action_high])
    if theirs.shape != ours.shape or not np.isclose(theirs, ours)[np.isfinite(ours)].all():
        raise UserError(
            f"The expert {path} acts from {theirs[0]} to {theirs[1]}, and this environment from {ours[0]} to "
            f"{ours[1]}. If it was trained under a wrapper such as RescaleAction, add that to env.wrappers."
        )


def _may_be_normalized(data: dict[str, Any]) -> bool:
    """An on-policy model keeps an unnormalised observation only under VecNormalize, and an off-policy one always.

    Normalising gives float32, so a last observation in float64 rules it out.
    """
    last, original = data.get("_last_obs"), data.get("_last_original_obs")
    return original is not None and getattr(last, "dtype", None) != np.float64


def _load_normalizer(path: str, shape: tuple[int, ...]) -> Any:
    try:
        normalizer = pickle.loads(Path(path).read_bytes())
        saved_shape, _ = normalizer.observation_space.shape, normalizer.normalize_obs
    except Exception as error:
        raise UserError(f"Cannot load {path} ({error!s:.200}). Give a file from VecNormalize.save.") from None
    if saved_shape != shape:
        raise UserError(f"{path} is for observations of shape {saved_shape}, not {shape}. Give the expert's own file.")
    return normalizer
