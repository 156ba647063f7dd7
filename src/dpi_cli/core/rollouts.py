"""A batch of experience, in fixed shapes so that nothing recompiles."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float


class Plan(NamedTuple):
    """The shape of a batch: for each variant, `lanes` environments take `length` steps side by side."""

    lanes: int
    length: int
    streaming: bool = False
    """Whether lanes reset as episodes end and go on from batch to batch. Otherwise each runs one fresh episode."""


class Rollouts(NamedTuple):
    """Transitions. Where `valid` is false every array holds zeros, so masking by multiplication is safe."""

    observations: Float[Array, "variant lane time state"]
    latents: Float[Array, "variant lane time latent"]
    """What the policy drew, before squashing and scaling."""
    actions: Float[Array, "variant lane time action"]
    costs: Float[Array, "variant lane time"]
    next_observations: Float[Array, "variant lane time state"]
    """Always the true successor, never the start of the next episode."""
    terminated: Bool[Array, "variant lane time"]
    truncated: Bool[Array, "variant lane time"]
    valid: Bool[Array, "variant lane time"]
    """False once a lane's only episode has ended, and throughout an episode that failed."""
    stepped: Bool[Array, "variant lane time"]
    """The environment took this step, so it counts against the budget even if it is not valid."""
    failed: Bool[Array, "variant lane time"]
    """The simulation broke on this step: it gave a non-finite number or reset itself."""
