"""Tasks written in JAX, and their collector: `scan` under `vmap`."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from dpi_cli.core.memory import require_room_for_batch
from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.task import NOMINAL, Task, Variant
from dpi_cli.numerics.arrays import select
from dpi_cli.tasks.masking import mask_invalid

Parameters = Mapping[str, Any]
"""Scalar physical parameters, by name."""

_MEDIANS = define_prng_impl(
    name="medians",
    key_shape=(1,),
    seed=lambda seed: jnp.zeros(1, jnp.uint32),
    split=lambda key, shape: jnp.zeros((*shape, 1), jnp.uint32),
    fold_in=lambda key, data: key,
    random_bits=lambda key, width, shape: jnp.full(shape, 2 ** (width - 1), f"uint{width}"),
)
"""A random generator whose uniform draws are all 1/2, so its Gaussian draws are 0."""


class JaxTask(Task):
    """The methods describe one environment. Its state is any pytree of arrays."""

    nominal: dict[str, ArrayLike]

    @abc.abstractmethod
    def reset(self, parameters: Parameters, key: PRNGKeyArray) -> Any: ...

    @abc.abstractmethod
    def advance(
        self, parameters: Parameters, state: Any, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> Any: ...

    def observe(self, state: Any) -> Float[Array, " state"]:
        return state

    def state_of(self, observation: Float[Array, " state"]) -> Any:
        """A state that gives this observation, and the same future as any other that does."""
        return observation

    def step_cost(self, state: Any, action: Float[Array, " action"], reached: Any) -> Float[Array, ""]:
        """A task without a known cost overrides this."""
        assert self.spec.cost is not None
        return self.spec.cost(self.observe(reached), action)

    def has_terminated(self, state: Any) -> Bool[Array, ""]:
        return jnp.bool(False)

    def predict(self, observation: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, " state"]:
        """The nominal system's next observation with every random draw at its median. Reference controllers use it."""
        key = jax.random.key(0, impl=_MEDIANS)
        return self.observe(self.advance(self.nominal, self.state_of(observation), action, key))

    def parameter_names(self) -> tuple[str, ...]:
        return tuple(sorted(self.nominal))

    def stacked_parameters(self, variants: Sequence[Variant]) -> dict[str, Float[np.ndarray, " variant"]]:
        return {
            name: np.array([value * variant.get(name, 1.0) for variant in variants], np.float32)
            for name, value in self.nominal.items()
        }

    def collector(self, plan: Plan, variants: Sequence[Variant] = NOMINAL) -> ScanCollector:
        require_room_for_batch(self.spec, plan, len(variants))
        return ScanCollector(self, self.stacked_parameters(variants), len(variants), plan)


class Episode(NamedTuple):
    """Where one parallel environment stands."""

    state: Any
    time: Int[Array, ""]
    running: Bool[Array, ""]


class ScanCollector(eqx.Module):
    task: JaxTask
    parameters: dict[str, Float[np.ndarray, " variant"]]
    variants: int = eqx.field(static=True)
    plan: Plan = eqx.field(static=True)

    @eqx.filter_jit
    def start(self, key: PRNGKeyArray) -> Episode:
        keys = jax.random.split(key, (self.variants, self.plan.envs))
        return jax.vmap(jax.vmap(self._fresh_episode, (None, 0)))(self.parameters, keys)

    @eqx.filter_jit
    def collect(self, policy: Policy, cursor: Episode, key: PRNGKeyArray) -> tuple[Episode, Rollouts]:
        start_key, noise_key, step_key = jax.random.split(key, 3)
        shape = (self.variants, self.plan.envs, self.plan.length)

        sensor_errors = None
        if structure := self.task.spec.structure:
            draws = jax.random.normal(jax.random.fold_in(key, 3), (*shape, self.task.spec.observation_size))
            sensor_errors = structure.sensor_noise * draws

        def run(parameters: Parameters, episode: Episode, draws: tuple[Any, ...]) -> tuple[Episode, Rollouts]:
            return jax.lax.scan(
                lambda episode, inputs: self._step(policy, parameters, episode, *inputs), episode, draws
            )

        episodes, raw = jax.vmap(jax.vmap(run, (None, 0, 0)))(
            self.parameters,
            cursor if self.plan.streaming else self.start(start_key),
            (policy.draw_noise(noise_key, shape), sensor_errors, jax.random.split(step_key, (*shape, 2))),
        )
        return episodes, mask_invalid(raw) if self.plan.masked else raw

    def failures(self) -> list[str]:
        return []

    def _fresh_episode(self, parameters: Parameters, key: PRNGKeyArray) -> Episode:
        return Episode(self.task.reset(parameters, key), jnp.int32(0), jnp.bool(True))

    def _step(
        self,
        policy: Policy,
        parameters: Parameters,
        episode: Episode,
        noise: Float[Array, " noise"],
        sensor_error: Float[Array, " state"] | None,
        keys: PRNGKeyArray,
    ) -> tuple[Episode, Rollouts]:
        task = self.task
        observation = task.observe(episode.state)
        sensed = observation if sensor_error is None else observation + sensor_error
        latent, action = map(jnp.asarray, policy.act(sensed, episode.time, noise))
        reached = task.advance(parameters, episode.state, action, keys[0])
        cost, next_observation = task.step_cost(episode.state, action, reached), task.observe(reached)
        terminated = task.has_terminated(reached)
        truncated = ~terminated & (episode.time + 1 >= task.spec.horizon)
        failed = ~(jnp.isfinite(cost) & jnp.isfinite(next_observation).all() & jnp.isfinite(observation).all())
        after_end = self._fresh_episode(parameters, keys[1]) if self.plan.streaming else episode._replace(running=False)
        following = select(
            terminated | truncated | failed, after_end, Episode(reached, episode.time + 1, episode.running)
        )
        return following, Rollouts(
            observation if self.plan.true_state else sensed,
            latent,
            action,
            cost,
            next_observation,
            terminated,
            truncated,
            episode.running,
            episode.running,
            failed,
        )
