"""Settings as nested dictionaries, on their way into and out of OmegaConf."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from dpi_cli.cli.overrides import unescaped_key

MISSING = "???"


def nested(key: str, value: Any) -> dict[str, Any]:
    first, dot, rest = key.partition(".")
    return {first: nested(rest, value) if dot else value}


def merged(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: merged(below.get(key), item) for key, item in above.items()}


def literal(value: Any) -> Any:
    """The value, with nothing in it that OmegaConf would take for an interpolation."""
    if isinstance(value, Mapping):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def without_missing(value: Any) -> Any:
    """The schema's message for a setting that was never given says what it is for."""
    if not isinstance(value, dict):
        return value
    return {key: without_missing(item) for key, item in value.items() if item != MISSING}


def with_typed_keys(value: Any) -> Any:
    """Each key as it was typed, before it was escaped for Hydra's grammar."""
    if not isinstance(value, dict):
        return value
    parts = ({unescaped_key(key) if isinstance(key, str) else key: with_typed_keys(value[key])} for key in value)
    return functools.reduce(merged, parts, {})


def delete(values: Any, key: str) -> bool:
    """Remove a dotted key, however its parts are nested. False if there is none."""
    found = False
    for name in list(values) if isinstance(values, dict) else ():
        if str(name) == key:
            del values[name]
            found = True
        elif key.startswith(f"{name}."):
            found |= delete(values[name], key.removeprefix(f"{name}."))
    return found
