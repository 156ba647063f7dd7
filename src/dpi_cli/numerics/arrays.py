"""Small helpers for arrays and trees of arrays."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

type AnyArray = jax.Array | np.ndarray
type Entries = tuple[int, ...] | slice | int | None

TINY = 1e-30
"""Guards a division without setting a scale: costs may be a million times smaller than usual."""


def masked_mean(values: Float[Array, " *batch"], mask: Bool[Array, " *batch"]) -> Float[Array, ""]:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)


def limiting_factors(
    vectors: Float[Array, "*batch size"], multiple: float, mask: Bool[Array, " *batch"] | None = None
) -> Float[Array, " *batch"]:
    """What shortens each vector to at most `multiple` times the mean length of those in `mask`."""
    norms = jnp.linalg.norm(vectors, axis=-1)
    typical = norms.mean() if mask is None else masked_mean(norms, mask)
    return jnp.minimum(1, multiple * typical / (norms + TINY))


def limit_norms(vectors: Float[Array, "*batch size"], multiple: float) -> Float[Array, "*batch size"]:
    return vectors * limiting_factors(vectors, multiple)[..., None]


def select[Tree](condition: Bool[Array, ""], if_true: Tree, if_false: Tree) -> Tree:
    return jax.tree.map(lambda first, second: jnp.where(condition, first, second), if_true, if_false)


def take[Tree](tree: Tree, entries: Entries) -> Tree:
    """These entries of every array's last axis. None is all of them."""
    index = np.array(entries, int) if isinstance(entries, tuple) else entries
    return tree if index is None else jax.tree.map(lambda values: values[..., index], tree)


def merge_leading[Tree](tree: Tree, axes: int) -> Tree:
    """Join the first `axes` axes of every array into one."""
    return jax.tree.map(lambda leaf: leaf.reshape(np.prod(leaf.shape[:axes]), *leaf.shape[axes:]), tree)


def host_copy[Tree](tree: Tree) -> Tree:
    """NumPy copies, which outlive a donation of the originals."""
    return jax.tree.map(np.array, tree)
