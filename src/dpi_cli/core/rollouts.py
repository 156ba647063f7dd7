"""A batch of experience, in fixed shapes so that nothing recompiles."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float


class Plan(NamedTuple):
    """The shape of a batch: for each variant, `envs` parallel environments take `length` steps side by side."""

    envs: int
    length: int
    streaming: bool = False
    """Whether they reset as episodes end and go on from batch to batch. Otherwise each runs one fresh episode."""
    true_state: bool = False
    """Whether `observations` are recorded without sensor noise, for a model, or as the policy saw them."""
    masked: bool = True
    """False leaves failed episodes as they were, with their non-finite numbers, to find out what went wrong."""


class Rollouts(NamedTuple):
    """Transitions. Where `valid` is false every array holds zeros, so masking by multiplication is safe."""

    observations: Float[Array, "variant env time state"]
    latents: Float[Array, "variant env time latent"]
    """What the policy drew, before squashing and scaling."""
    actions: Float[Array, "variant env time action"]
    costs: Float[Array, "variant env time"]
    next_observations: Float[Array, "variant env time state"]
    """Always the true successor, never the start of the next episode."""
    terminated: Bool[Array, "variant env time"]
    truncated: Bool[Array, "variant env time"]
    valid: Bool[Array, "variant env time"]
    """False once an environment's only episode has ended, and throughout an episode that failed."""
    stepped: Bool[Array, "variant env time"]
    """The environment took this step, so it counts against the budget even if it is not valid."""
    failed: Bool[Array, "variant env time"]
    """The simulation broke on this step: it gave a non-finite number or reset itself."""
