"""What the text of `algo.expert` names."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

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
            user_code.require_trust(f"algo.expert names the Python file {module}")
            file = existing_file("algo.expert", module)
            return ExpertSource("python", f"{file}:{function}", file)
        user_code.import_module(module, "algo.expert")
        return ExpertSource("python", text, next(iter(user_code.sources([module]).values()), None))
    if path.is_dir():
        path /= _handed_over(path)
    if path.suffix.lower() == ".zip":
        user_code.require_trust(f"algo.expert names the pickle {path}")
    if path.suffix.lower() not in KINDS:
        problem = "is not a kind of expert" if path.exists() else "does not exist"
        raise UserError(f"algo.expert '{text}' {problem}. Give {FORMS}.")
    return ExpertSource(KINDS[path.suffix.lower()], str(existing_file("algo.expert", str(path))), path)


def _handed_over(run: Path) -> str:
    """The file of the policy that a run hands over. A run that has made no choice hands over its last."""
    if not (path := run / "summary.json").is_file():
        return "policy.safetensors"
    try:
        is_best = json.loads(path.read_bytes()).get("hand_over", {}).get("policy") == "best"
    except ValueError, AttributeError:
        raise UserError(f"{path} is damaged. Restore it with 'dpi eval', or name a .safetensors file.") from None
    return "best_policy.safetensors" if is_best else "policy.safetensors"


def external_data(model: Path) -> dict[str, Path]:
    """The files in which an ONNX model keeps its tensors, by the names that it gives them."""

    def locations(message: Any) -> Iterator[str]:
        for field, value in message.ListFields():
            if field.name == "external_data":
                yield from (entry.value for entry in value if entry.key == "location")
            elif field.message_type:
                for item in value if isinstance(value, Sequence) else [value]:
                    yield from locations(item)

    try:
        import onnx
    except ImportError:
        raise UserError("An ONNX expert needs the onnx extra: pip install 'dpi-cli[onnx]'.") from None
    try:
        names = sorted(set(locations(onnx.load_model_from_string(model.read_bytes()))))
    except Exception as error:
        raise UserError(f"The expert {model} is not an ONNX model. Export it again. {error}") from None
    return {name: existing_file(f"The expert {model}", str(model.parent / name)) for name in names}


def existing_file(setting: str, text: str) -> Path:
    path = Path(text).expanduser().resolve()
    if not path.is_file():
        raise UserError(f"{setting} names {path}, and there is no such file. Check the path.")
    return path
