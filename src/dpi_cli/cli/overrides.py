"""`key=value` words as people type them, put in the form that Hydra's grammar wants.

Hydra is imported only where a value is parsed, so that a mistyped name is refused at once.
"""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from dpi_cli.cli.catalogue import GROUPS, GYMNASIUM_ID, group_options
from dpi_cli.errors import UserError, unknown_name

if TYPE_CHECKING:
    from hydra.core.config_loader import ConfigLoader
    from hydra.core.override_parser.types import Override

LONGEST_NAME = 256
"""Asking whether a longer name exists, such as a list of a hundred seeds, is an error."""
DIRECTORIES = ("out", "hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")
"""Their values are text, whatever they look like: 1.10 or a,b."""
PARAMS = "hydra.sweeper.params"
_QUOTED = r"""'[^']*'|"[^"]*\""""


class Word(NamedTuple):
    prefix: str
    """Empty, `+`, `++` or `~`."""
    key: str
    value: str | None

    @classmethod
    def of(cls, word: str) -> Self:
        bare = word.lstrip("+~")
        key, equals, value = bare.partition("=")
        return cls(word.removesuffix(bare) if bare else word, unescaped_key(key), value if equals else None)

    def __str__(self) -> str:
        return f"{self.prefix}{self.key}" + ("" if self.value is None else f"={self.value}")

    @property
    def is_for_hydra(self) -> bool:
        return self.key.startswith(("hydra.", "hydra/"))

    @property
    def deletes_term(self) -> bool:
        """A term's name may hold dots, as in `~env.cost.joint.elbow`, which Hydra would take for nesting."""
        return self.prefix == "~" and self.value is None and self.key.startswith("env.") and self.key.count(".") > 1


def split_overrides(words: Sequence[str], directories: Sequence[Path]) -> list[str]:
    """The same words, once their form and the names that they give to groups have been checked."""
    for word in words:
        prefix, key, value = Word.of(word)
        if not all(key.split(".")) or prefix not in ("", "+", "++", "~") or (value is None and prefix != "~"):
            raise UserError(f"Cannot read '{word}'. Write each setting as key=value, without spaces around the '='.")
        if value == "":
            raise UserError(f"{key}= has no value. Give one, or leave it out.")
        if key in ("env", "algo") and (prefix == "~" or str(value).startswith("[")):
            raise UserError(f"A run has exactly one {key}. Choose it with {key}=NAME.")
        if key in (*GROUPS, "experiment") and value and not re.search(r"""[({\['"]""", value):
            for name in value.split(","):
                _check_name(key, name.strip(), directories)
    return list(words)


def _check_name(group: str, name: str, directories: Sequence[Path]) -> None:
    options = group_options(group, directories)
    if name in options or (group == "env" and GYMNASIUM_ID.fullmatch(name)):
        return
    if Path(name).suffix in (".yaml", ".yml"):
        raise UserError(
            f"{group}= takes a name, not a file. "
            f"Put it in DIR/{group}/, and give --config-dir DIR {group}={Path(name).stem}."
        )
    raise unknown_name(group, name, options)


def parse(word: str, loader: ConfigLoader | None = None) -> Override:
    """The word as Hydra reads it. A `glob()` needs the loader."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        return OverridesParser.create(loader).parse_overrides([to_hydra(word)])[0]
    except HydraException:
        raise UserError(f"Cannot read '{word}'. Write each setting as key=value.") from None


@functools.lru_cache(maxsize=1000)
def is_sweep(word: str) -> bool:
    return parse(word).is_sweep_override()


@functools.lru_cache(maxsize=1000)
def to_hydra(word: str) -> str:
    """The word in Hydra's grammar. A word that is already in it stays as it is."""
    prefix, key, value = Word.of(word)
    return str(Word(prefix, _escaped_key(key), None if value is None else _grammatical(key, value)))


def _escaped_key(key: str) -> str:
    """A cost term's name may hold any character, such as `*`. Hydra's keys may not, but they may hold `$`."""
    if "." not in key or "/" in key.partition(".")[0] or "@" in key:
        return key
    unfit = r"[^A-Za-z0-9_.-]|(?<=\.)(?!(0|[1-9]\d*)(\.|$))[\d-]"
    return re.sub(unfit, lambda match: f"${ord(match[0]):x}$", key)


def unescaped_key(key: str) -> str:
    return re.sub(r"\$([0-9a-f]{2,5})\$", lambda match: chr(int(match[1], 16)), key)


def _grammatical(key: str, value: str) -> str:
    """Text that Hydra's grammar rejects or would split, such as a path with accents or commas, is quoted."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import Quote, QuotedString
    from hydra.errors import HydraException

    quoted, literal = QuotedString(value, Quote.single).with_quotes(), _from_python(value)
    try:
        parsed = OverridesParser.create().parse_override(f"key={literal}")
    except HydraException:
        return quoted
    if parsed.is_sweep_override():
        is_file = len(value) < LONGEST_NAME and Path(value).expanduser().exists()
        return quoted if is_file or key in DIRECTORIES or key.startswith(f"{PARAMS}.") else literal
    if parsed.value() is None or value[0] in "'\"":
        return literal
    is_numbered_run = key in ("start", "start.policy") and value.replace(".", "").isdecimal()
    return quoted if key in DIRECTORIES or is_numbered_run else literal


def _from_python(value: str) -> str:
    """Python's `None`, tuples and quoted dictionary keys, as Hydra writes them."""
    closers: list[str] = []

    def translated(match: re.Match[str]) -> str:
        token = match[0]
        if token.endswith("("):
            closers.append("]" if token == "(" else ")")
            return "[" if token == "(" else token
        if token.endswith(")") and token[0] != "\\":
            return closers.pop() if closers else token
        return "null" if token == "None" else match["key"] or token

    none = r"(?<![^\[(,:\s])None(?![^\]),}\s])"
    tokens = rf"""['"](?P<key>[\w.*-]+)['"](?=\s*:)|{_QUOTED}|\$\{{[^}}]*\}}|\\[^(]|[\w\\]*\(|,?\s*\)|{none}"""
    return re.sub(tokens, translated, value)
