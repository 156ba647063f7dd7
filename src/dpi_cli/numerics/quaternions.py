"""Unit quaternions in the order (w, x, y, z)."""

import jax.numpy as jnp
from jaxtyping import Array, Float

Quaternion = Float[Array, "4"]
Vector = Float[Array, "3"]


def multiply(first: Quaternion, second: Quaternion) -> Quaternion:
    vector = first[0] * second[1:] + second[0] * first[1:] + jnp.cross(first[1:], second[1:])
    return jnp.concatenate([(first[0] * second[0] - jnp.sum(first[1:] * second[1:]))[None], vector])


def conjugate(rotation: Quaternion) -> Quaternion:
    return rotation * jnp.array([1.0, -1.0, -1.0, -1.0])


def rotate(rotation: Quaternion, vector: Vector) -> Vector:
    twice_cross = 2 * jnp.cross(rotation[1:], vector)
    return vector + rotation[0] * twice_cross + jnp.cross(rotation[1:], twice_cross)


def from_rotation_vector(vector: Vector) -> Quaternion:
    angle = jnp.sqrt(jnp.sum(vector**2) + 1e-20)  # keeps the derivative finite at rest
    return jnp.concatenate([jnp.cos(angle / 2)[None], vector * jnp.sin(angle / 2) / angle])
