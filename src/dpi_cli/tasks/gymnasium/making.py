"""From settings to a wrapped Gymnasium environment."""

import ast
import contextlib
import re
import warnings
from typing import Any

import gymnasium

from dpi_cli.errors import UserError
from dpi_cli.settings import user_code
from dpi_cli.tasks.gymnasium.settings import GymSettings, WrapperSettings

HARMLESS_WRAPPERS = frozenset({
    "ClipAction", "ClipReward", "DelayObservation", "DiscretizeAction", "DiscretizeObservation", "DtypeObservation",
    "FilterObservation", "FlattenObservation", "FrameStackObservation", "MaxAndSkipObservation", "RepeatAction",
    "RescaleAction", "RescaleObservation", "ReshapeObservation", "StickyAction", "TimeAwareObservation", "TimeLimit",
})  # fmt: skip
"""Gymnasium's wrappers that take only data and touch no file, so that anyone's run may name them."""

_made: set[str] = set()


def make_environment(name: str, /, **keywords: Any) -> gymnasium.Env:
    module, _, registered = name.rpartition(":")
    if module:
        user_code.import_module(module, "env.id")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*settotalmass")
            return gymnasium.make(registered, **{"disable_env_checker": True, **keywords})
    except (Exception, SystemExit) as error:
        # Gymnasium raises a TypeError of the constructor again, with the user's line only in the first one.
        first = error.__context__ if isinstance(error, TypeError) and error.__context__ else error
        if user_code.users_frame(first) or isinstance(first, SystemExit):
            raise UserError(f"Cannot make '{name}': {user_code.describe_fault(first)}") from error
        cause = str(first).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"Cannot make '{name}': {cause}{'' if cause.endswith('?') else '.'} Check env.id and env.kwargs."
        ) from error


def make_wrapped(settings: GymSettings, **keywords: Any) -> gymnasium.Env:
    limit = {"max_episode_steps": settings.horizon} if settings.horizon else {}
    # Imports come first, since they may choose the precision in which the rest runs.
    wrappers = [WrapperSettings(name=entry) if isinstance(entry, str) else entry for entry in settings.wrappers]
    functions = [_wrapper_named(wrapper.name) for wrapper in wrappers]
    if module := settings.id.rpartition(":")[0]:
        user_code.import_module(module, "env.id")
    with user_code.own_precision():
        environment = _make_another(settings.id, python_values(settings.kwargs) | limit | keywords)
        try:
            for wrapper, function in zip(wrappers, functions, strict=True):
                environment = _wrap(environment, wrapper, function)
        except BaseException:
            close_quietly(environment)
            raise
    return environment


def _make_another(name: str, keywords: dict[str, Any]) -> gymnasium.Env:
    request = f"{name} {keywords}"
    try:
        environment = make_environment(name, **keywords)
    except UserError as error:
        if request not in _made:
            raise
        raise UserError(
            f"{error}\nIt was made before: dpi opens an instance to measure it, closes that, and opens one for each "
            "evaluation episode and parallel environment. Let close() release all that it holds, or lower "
            "eval.episodes and the algorithm's lanes or episodes."
        ) from error
    _made.add(request)
    return environment


def close_quietly(environment: gymnasium.Env) -> None:
    """A fault in one `close` must neither hide the error that led to it, nor leave other environments open."""
    with contextlib.suppress(Exception, SystemExit):
        environment.close()


def has_discrete_actions(settings: GymSettings) -> bool:
    environment = make_wrapped(settings)
    close_quietly(environment)
    return isinstance(getattr(environment, "action_space", None), gymnasium.spaces.Discrete)


def python_values(value: Any) -> Any:
    """YAML reads Python's `None` and `(0.5, inf)` as text. This gives the values, at any depth."""
    if isinstance(value, dict):
        return {key: python_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [python_values(item) for item in value]
    if isinstance(value, str) and re.fullmatch(r"None|\(.*,.*\)", value):
        with contextlib.suppress(ValueError, SyntaxError):
            return ast.literal_eval(re.sub(r"\binf\b", "1e999", value))
    return value


def _wrapper_named(name: str) -> Any:
    if name in HARMLESS_WRAPPERS and hasattr(gymnasium.wrappers, name):
        return getattr(gymnasium.wrappers, name)
    return user_code.load(name if ":" in name else f"gymnasium.wrappers:{name}", "env.wrappers")


def _wrap(environment: gymnasium.Env, settings: WrapperSettings, function: Any) -> gymnasium.Env:
    try:
        wrapped = function(environment, **python_values(settings.kwargs))
    except (Exception, SystemExit) as error:
        raise UserError(f"Cannot apply the wrapper {settings.name}: {user_code.describe_fault(error)}") from error
    if not isinstance(wrapped, gymnasium.Env):
        raise UserError(
            f"The wrapper {settings.name} gave {type(wrapped).__name__}. It must give a Gymnasium environment."
        )
    return wrapped
