"""The text files of a run: `config.yaml`, `metrics.jsonl` and `summary.json`."""

import codecs
import contextlib
import dataclasses
import fcntl
import hashlib
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
import yaml

from dpi_cli.errors import UserError
from dpi_cli.files import write_atomically
from dpi_cli.runs.migrations import migrated_config, migrated_row
from dpi_cli.runs.paths import relocated
from dpi_cli.runs.provenance import provenance
from dpi_cli.runs.settings import RunSettings
from dpi_cli.settings import user_code

FORMAT_VERSION = 2

Row = dict[str, Any]
Status = Literal["finished", "interrupted", "diverged", "failed"]


class DamagedFileError(UserError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged ({cause}). Repeat the run's command to restore it from the checkpoint.")


class _RowsDigest(msgspec.Struct):
    rows: int
    sha256: str


class _HandOver(msgspec.Struct):
    policy: Literal["last", "best"]
    reason: str


class _Summary(msgspec.Struct):
    """The types that readers rely on. A run that failed before its first row has no counters."""

    status: Status
    iteration: int = 0
    episodes: int = 0
    steps: int = 0
    seconds: float = 0
    eval_cost: float | None = None
    best_iteration: int = 0
    best_eval_cost: float | None = None
    versions: dict[str, str] = {}
    directions: dict[str, str] = {}
    metrics_digest: _RowsDigest | None = None
    hand_over: _HandOver | None = None


def strict_row(values: Mapping[str, Any]) -> Row:
    """Plain numbers, with null for what strict JSON cannot hold."""
    plain = {key: value.item() if hasattr(value, "item") else value for key, value in values.items()}
    return {key: None if isinstance(item, float) and not math.isfinite(item) else item for key, item in plain.items()}


def budget_used(row: Mapping[str, Any]) -> tuple[int, int]:
    """The steps and the iterations. A run on a log has its budget anew each time that the log grows."""
    return row.get("steps", 0) - row.get("earlier_steps", 0), row.get("iteration", 0) - row.get("earlier_iterations", 0)


def is_predicted(row: Mapping[str, Any]) -> bool:
    """Whether the scores of a row or a summary come from a model that was fitted to a log, and not from the plant."""
    return bool(row.get("predicted"))


def encode_row(row: Row) -> bytes:
    return f"{json.dumps(row, allow_nan=False)}\n".encode()


def stamped(summary: Mapping[str, Any]) -> dict[str, Any]:
    return {**summary, "format_version": FORMAT_VERSION, **provenance()}


def encode_summary(summary: Mapping[str, Any]) -> bytes:
    return json.dumps(stamped(summary), indent=2, allow_nan=False).encode()


def rows_digest(lines: Sequence[bytes]) -> dict[str, Any]:
    """Line endings are left out, since version control may change them."""
    return {"rows": len(lines), "sha256": hashlib.sha256(b"".join(map(bytes.strip, lines))).hexdigest()}


def whole_rows(content: bytes) -> list[Row]:
    """The rows that can still be read, of metrics that may be damaged."""
    rows = []
    for line in content.splitlines():
        with contextlib.suppress(msgspec.DecodeError, UnicodeError):
            rows.append(migrated_row(msgspec.json.decode(line, type=Row)))
    return [row for row in rows if isinstance(row.get("iteration"), int)]


@dataclasses.dataclass(frozen=True)
class RunDirectory:
    path: Path

    @classmethod
    def open(cls, path: str | Path) -> Self:
        """An existing run, for reading."""
        run = cls(Path(path).expanduser())
        if not run.config_path.is_file():
            raise UserError(
                f"{run.path} is not a run directory: it has no config.yaml. Give a path that dpi train made."
            )
        run.summary_if_whole()
        return run

    @classmethod
    def for_settings(cls, settings: RunSettings) -> Self:
        return cls(Path(settings.out).expanduser() if settings.out else Path("runs") / settings.directory_name())

    @property
    def config_path(self) -> Path:
        return self.path / "config.yaml"

    @property
    def metrics_path(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def summary_path(self) -> Path:
        return self.path / "summary.json"

    @property
    def curve_path(self) -> Path:
        return self.path / "learning_curve.png"

    @property
    def checkpoints_path(self) -> Path:
        return self.path / "checkpoints"

    def policy_path(self, best: bool = False) -> Path:
        return self.path / ("best_policy.safetensors" if best else "policy.safetensors")

    def stored_config(self) -> dict[str, Any]:
        """`config.yaml` as it is written. Reading it imports nothing and resolves no interpolation."""
        try:
            return msgspec.yaml.decode(self.config_path.read_bytes(), type=dict[str, Any])
        except msgspec.DecodeError:
            raise UserError(
                f"{self.config_path} is not a run's settings. Restore it, or choose another out=."
            ) from None

    def config(self) -> dict[str, Any]:
        """The stored settings as plain data, in today's format, and with paths as seen from where the run lies now."""
        return relocated(migrated_config(self.stored_config()), self.path)

    def settings(self) -> RunSettings:
        try:
            with user_code.refused("Choose another out=."):
                return RunSettings.from_dict(self.config())
        except UserError as error:
            raise UserError(f"Cannot use {self.config_path}: {error}") from None

    def metrics_content(self) -> bytes:
        return self.metrics_path.read_bytes().removeprefix(codecs.BOM_UTF8) if self.metrics_path.exists() else b""

    def rows(self, summary: Mapping[str, Any] | None = None) -> list[Row]:
        """Every whole row, checked against the summary. A kill can leave the last line unfinished."""
        summary = self.summary_if_whole() if summary is None else summary
        content = self.metrics_content()
        lines = content.splitlines()
        if lines and not content.endswith(b"\n") and not whole_rows(lines[-1]):
            lines.pop()
        try:
            rows = msgspec.json.Decoder(Row).decode_lines(b"\n".join(lines))
        except (msgspec.DecodeError, UnicodeError) as error:
            raise DamagedFileError(self.metrics_path, error) from None
        reached = rows[-1].get("iteration") if rows else -1
        if isinstance(reached, int) and reached < summary.get("iteration", -1):
            raise DamagedFileError(self.metrics_path, f"it ends before iteration {summary['iteration']}")
        if (digest := summary.get("metrics_digest")) and digest != rows_digest(lines[: digest["rows"]]):
            raise DamagedFileError(self.metrics_path, "it does not match the digest in summary.json")
        return [migrated_row(row) for row in rows]

    def summary(self) -> dict[str, Any]:
        """Empty if the run was killed before it wrote one."""
        if not self.summary_path.exists():
            return {}
        try:
            content = self.summary_path.read_bytes().removeprefix(codecs.BOM_UTF8)
            summary = msgspec.json.decode(content, type=dict[str, Any])
            if not isinstance(version := summary.get("format_version"), int):
                raise DamagedFileError(self.summary_path, "it has no format_version")
            if version > FORMAT_VERSION:
                raise UserError(f"{self.path} has format version {version}. Upgrade dpi to open it.")
            msgspec.convert(summary, _Summary)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise DamagedFileError(self.summary_path, error) from None
        return migrated_row(summary)

    def summary_if_whole(self) -> dict[str, Any]:
        try:
            return self.summary()
        except DamagedFileError:
            return {}

    def check_holds(self, settings: RunSettings) -> None:
        """Refuse a directory that holds anything but this run."""
        if self.config_path.exists():
            stored, wanted = self.settings().identity(), settings.identity()
            # A file that the stored run has no digest of is either named by one that changed, or new to this release.
            keys = stored.keys() | {key for key in wanted if ".inputs." not in key}
            differing = sorted(key for key in keys if stored.get(key) != wanted.get(key))
            if differing and all(".inputs." in key for key in differing):
                files = [key.partition(".inputs.")[2] for key in differing]
                if all(name.endswith(".py") for name in files) and self.summary_if_whole().get("status") == "failed":
                    return  # the user has mended the code that raised
                raise UserError(f"{', '.join(files)} changed after {self.path} was trained. Choose another out=.")
            if differing:
                changes = ", ".join(f"{key} is {stored.get(key)} there, not {wanted.get(key)}" for key in differing[:3])
                raise UserError(f"{self.path} holds a run with other settings ({changes}). Choose another out=.")
        elif self.path.exists() and (not self.path.is_dir() or self._holds_other_files()):
            raise UserError(f"{self.path} exists and is not a run directory. Choose a new or empty directory for out=.")

    def _holds_other_files(self) -> bool:
        """A run that could not begin may have left its lock and the folders of its logs."""
        names = {path.name for path in self.path.glob("[!.]*")}
        return bool(names - {"tensorboard", "wandb"} if (self.path / ".lock").exists() else names)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Create the directory, and be its only writer."""
        self.path.mkdir(parents=True, exist_ok=True)
        if (lock := self.path / ".lock").is_symlink():
            lock.unlink()
        with os.fdopen(os.open(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(
                    f"{self.path} is already running in another process. Wait, or choose another out=."
                ) from None
            try:
                yield
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough once an environment has forked

    def write_settings(self, settings: RunSettings) -> None:
        config = settings.to_dict() | {"out": str(self.path.resolve())}
        write_atomically(self.config_path, yaml.safe_dump(config, sort_keys=False).encode())

    def write_summary(self, status: Status, values: Mapping[str, Any]) -> None:
        write_atomically(self.summary_path, encode_summary({**values, "status": status}))
