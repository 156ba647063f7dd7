"""Where a row came from: the command that repeats it, and the code that made it."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dpi_cli.reports.runs import NOT_COMPARED, Run

DERIVED = ("name", "schema", "inputs", "digest")
"""Settings that dpi fills in."""
BARE_WORD = re.compile(r"(?!(?i:null|true|false|inf|nan)$)[A-Za-z_/][\w/.:-]*", re.ASCII)


def code_version(run: Run) -> str:
    """The digest tells two states of the code apart where there is no commit, or it has been edited."""
    commit, source = run.summary.get("commit"), run.summary.get("source_digest")
    return f"commit {str(commit or 'unknown')[:10]} (source {str(source or 'unknown')[:8]})"


def repeating_command(runs: Sequence[Run]) -> str:
    """For runs that differ only in their seed. Empty if they are another tool's."""
    if not (config := runs[0].config):
        return ""
    stored = config.get("command")
    words = list(map(str, stored)) if stored and isinstance(stored, list) else list(_overrides(config))
    words = [word for word in words if not re.match(r"\+*seed=", word)]
    seeds = ",".join(str(run.seed) for run in runs)
    return shlex.join(["dpi", "train", *["-m"] * (len(runs) > 1), *words, f"seed={seeds}"])


def _overrides(config: Mapping[str, Any]) -> Iterator[str]:
    """Format 1 stored no command. This one spells out every setting, because defaults may have changed since."""
    yield from (f"{group}={_literal(config[group]['name'])}" for group in ("env", "algo"))
    for name, value in config.items():
        if isinstance(value, Mapping):
            yield from (f"{name}.{key}={_literal(item)}" for key, item in value.items() if key not in DERIVED)
        elif name not in NOT_COMPARED:
            yield f"{name}={_literal(value)}"


def _literal(value: Any) -> str:
    """In the grammar of Hydra's overrides."""
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{key}:{_literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_literal, value))}]"
    if isinstance(value, str):
        escaped = value.replace("${", "\\${").replace('"', '\\"')
        return value if BARE_WORD.fullmatch(value) else f'"{escaped}"'
    return "null" if value is None else str(value).lower()
