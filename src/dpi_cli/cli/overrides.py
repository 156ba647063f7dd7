"""`key=value` words as people type them, put in the form that Hydra's grammar wants."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dpi_cli.cli.catalogue import GROUPS, group_options
from dpi_cli.errors import UserError, unknown_name

LONGEST_NAME = 256
"""Asking whether a longer name exists, such as a list of a hundred seeds, is an error."""


class Override(NamedTuple):
    key: str
    value: str


def split_overrides(words: Sequence[str], directories: Sequence[Path]) -> list[Override]:
    """Drop each `+`, since the schemas decide which keys exist, and check the names of groups."""
    overrides = []
    for word in words:
        key, equals, value = word.lstrip("+").partition("=")
        if not all(key.split(".")) or not equals or key.startswith("~"):
            raise UserError(f"Cannot read '{word}'. Write each setting as key=value, without spaces around the '='.")
        if not value:
            raise UserError(f"{key}= has no value. Give one, or leave it out.")
        if key in GROUPS and "(" not in value:
            options = group_options(key, directories)
            for name in value.split(","):
                if name.strip() not in options:
                    if Path(name).suffix in (".yaml", ".yml"):
                        raise UserError(
                            f"{key}= takes a name, not a file. "
                            f"Put it in DIR/{key}/, and give --config-dir DIR {key}={Path(name).stem}."
                        )
                    raise unknown_name(key, name, options)
        overrides.append(Override(key, value))
    return overrides


def parse_value(override: Override) -> Any:
    """A number, list, dictionary or text, by Hydra's grammar."""
    from hydra.core.override_parser.overrides_parser import OverridesParser

    if _is_text(override) or _is_numbered_file(override):
        return override.value
    parsed = OverridesParser.create().parse_override(f"key={override.value}")
    if parsed.is_sweep_override():
        raise UserError(
            f"{override.key}={override.value} is several values. Add -m to sweep over them, or write a list as [a,b]."
        )
    return None if override.value == "None" else parsed.value()


def to_hydra(override: Override) -> str:
    """Text that Hydra's grammar rejects or would split, such as a path with accents or commas, is quoted."""
    from hydra.core.override_parser.types import Quote, QuotedString

    key, value = override
    prefix = "" if key in GROUPS or key.startswith("hydra/") else "++"
    if _is_text(override):
        value = QuotedString(value, Quote.single).with_quotes()
    return f"{prefix}{key}={value}"


def _is_numbered_file(override: Override) -> bool:
    """A run directory may be named 1 or 1.10."""
    return override.key == "start" and override.value.replace(".", "").isdecimal()


def _is_text(override: Override) -> bool:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        parsed = OverridesParser.create().parse_override(f"key={override.value}")
    except HydraException:
        return True
    return (
        parsed.is_sweep_override() and len(override.value) < LONGEST_NAME and Path(override.value).expanduser().exists()
    )
