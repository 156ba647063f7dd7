"""What the text of `algo.expert` names."""

from pathlib import Path
from typing import Literal, NamedTuple

from dpi_cli.errors import UserError
from dpi_cli.settings import user_code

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
        user_code.import_module(module, "algo.expert")
        return ExpertSource("python", text, next(iter(user_code.sources([module]).values()), None))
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
