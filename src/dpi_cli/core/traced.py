"""Compiling a method once for all real values of its settings, so that a search does not recompile for each trial."""

import copy
import functools
from collections.abc import Callable
from typing import Any, cast

import equinox as eqx
import jax
import msgspec
import numpy as np

from dpi_cli.settings.base import Settings


def jit_traced[Method: Callable[..., Any]](**options: Any) -> Callable[[Method], Method]:
    """`eqx.filter_jit`, in which each non-zero float of the `Settings` in the first argument is a traced scalar.

    Zero stays a Python number, because it may switch a part of the program off: see `is_zero`.
    """

    def decorate(method: Method) -> Method:
        def joined(first: tuple[Any, Any], *arguments: Any) -> Any:
            static, reals = first[0], iter(first[1])
            return method(jax.tree.map(functools.partial(_map_reals, lambda _: next(reals)), static), *arguments)

        joined.__name__ = joined.__qualname__ = method.__name__
        compiled = eqx.filter_jit(joined, **options)

        @functools.wraps(method)
        def split(first: Any, *arguments: Any) -> Any:
            reals: list[float] = []
            static = jax.tree.map(functools.partial(_map_reals, lambda real: reals.append(real) or 1.0), first)
            return compiled((static, np.array(reals, np.float32)), *arguments)

        return cast(Method, split)

    return decorate


def is_zero(setting: float) -> bool:
    """`setting == 0`, in a form that a traced method can branch on."""
    return not isinstance(setting, jax.Array) and setting == 0


def _map_reals(function: Callable[[float], Any], settings: Any) -> Any:
    def convert(value: Any) -> Any:
        return function(value) if isinstance(value, float) and value != 0 else _map_reals(function, value)

    if not isinstance(settings, Settings):
        return settings
    # `structs.replace` would run the schema's checks, which cannot compare traced values.
    result = copy.copy(settings)
    for name in settings.__struct_fields__:
        msgspec.structs.force_setattr(result, name, jax.tree.map(convert, getattr(settings, name)))
    return result
