"""What the text of `algo.expert` names."""

import hashlib
import importlib.util
import sys
from pathlib import Path
from typing import Literal, NamedTuple

from dpi_cli.errors import UserError

BUILT_IN = ("builtin", "lqr", "ilqr")
FORMS = "builtin, a run directory, module:function, FILE.py:function, FILE.onnx or a Stable-Baselines3 FILE.zip"

Kind = Literal["builtin", "run", "onnx", "stable_baselines", "python"]
KINDS: dict[str, Kind] = {".safetensors": "run", ".onnx": "onnx", ".zip": "stable_baselines"}


class ExpertSource(NamedTuple):
    kind: Kind
    text: str
    """The same expert however its path was typed."""
    file: Path | None = None


def locate_expert(text: str) -> ExpertSource:
    if text in BUILT_IN:
        return ExpertSource("builtin", "builtin")
    path = Path(text).expanduser().resolve()
    module, _, function = text.rpartition(":")
    if module and not path.exists() and all(name.isidentifier() for name in function.split(".")):
        if module.endswith(".py"):
            file = existing_file("algo.expert", module)
            return ExpertSource("python", f"{file}:{function}", file)
        return ExpertSource("python", text, _module_file(module))
    if path.is_dir():
        path /= "policy.safetensors"
    if path.suffix.lower() not in KINDS:
        problem = "is not a kind of expert" if path.exists() else "does not exist"
        raise UserError(f"algo.expert '{text}' {problem}. Give {FORMS}.")
    return ExpertSource(KINDS[path.suffix.lower()], str(existing_file("algo.expert", str(path))), path)


def existing_file(setting: str, text: str) -> Path:
    path = Path(text).expanduser().resolve()
    if not path.is_file():
        raise UserError(f"{setting} names {path}, and there is no such file. Check the path.")
    return path


def digest_files(*paths: Path | None) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths if path)).hexdigest()[:16]


def _module_file(module: str) -> Path | None:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        found = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        found = None
    if found is None:
        raise UserError(f"algo.expert names the module '{module}', which cannot be found. Give FILE.py:function.")
    return Path(found.origin) if found.has_location and found.origin else None
