"""A new model of the dynamics for the LQR expert: one affine map for all time steps, fitted by ridge regression."""

from typing import Annotated, ClassVar, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from dpi_cli.algorithms.ilqg.settings import IlqgSettings
from dpi_cli.core.task import TaskSpec
from dpi_cli.dynamics.model import DynamicsModel, Transitions
from dpi_cli.dynamics.settings import ModelSettings
from dpi_cli.settings.base import Fraction, Positive, about


class AffineSettings(ModelSettings, frozen=True, kw_only=True):
    builder: ClassVar[str] = "affine_model:AffineModel"

    ridge: Annotated[Positive, about("The penalty on the squared coefficients.")] = 1e-3
    forgetting: Annotated[Fraction, about("The weight that earlier data keeps in each iteration.")] = 0.8


class AffineIlqgSettings(IlqgSettings, frozen=True, kw_only=True):
    """`aggrevated_ilqg` with one more model, which `algo.model=affine` chooses."""

    affine: AffineSettings = AffineSettings()


class AffineModel(DynamicsModel):
    gram: Float[Array, "feature feature"]
    moments: Float[Array, "feature state"]
    coefficients: Float[Array, "feature state"]

    @classmethod
    def create(cls, settings: AffineSettings, spec: TaskSpec, episodes: int, key: PRNGKeyArray) -> Self:
        features = spec.observation_size + spec.action_size + 1
        zeros = jnp.zeros((features, spec.observation_size))
        return cls(jnp.zeros((features, features)), zeros, zeros)

    def fit(self, settings: AffineSettings, episodes: Transitions, key: PRNGKeyArray) -> Self:
        features = with_constant(episodes.inputs) * episodes.valid[..., None]
        gram = settings.forgetting * self.gram + jnp.einsum("eti,etj->ij", features, features)
        moments = settings.forgetting * self.moments + jnp.einsum("eti,etj->ij", features, episodes.changes)
        return type(self)(gram, moments, jnp.linalg.solve(gram + settings.ridge * jnp.eye(len(gram)), moments))

    def predict(self, inputs: Float[Array, "episode time state+action"]) -> Float[Array, "episode time state"]:
        return with_constant(inputs) @ self.coefficients


def with_constant(inputs: Float[Array, "*batch size"]) -> Float[Array, "*batch size+1"]:
    return jnp.concatenate([inputs, jnp.ones_like(inputs[..., :1])], -1)
