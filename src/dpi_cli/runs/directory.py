"""The text files of a run: `config.yaml`, `metrics.jsonl` and `summary.json`."""

import contextlib
import dataclasses
import json
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import filelock
import msgspec
import yaml

from dpi_cli.errors import UserError
from dpi_cli.files import write_atomically
from dpi_cli.runs import trust
from dpi_cli.runs.migrations import migrated_config
from dpi_cli.runs.provenance import provenance
from dpi_cli.runs.settings import RunSettings
from dpi_cli.settings import user_code

FORMAT_VERSION = 1

Row = dict[str, Any]
Status = Literal["finished", "interrupted", "diverged", "failed"]


def strict_row(values: Mapping[str, Any]) -> Row:
    """Plain numbers, with null for what strict JSON cannot hold."""
    plain = {key: value.item() if hasattr(value, "item") else value for key, value in values.items()}
    return {key: None if isinstance(item, float) and not math.isfinite(item) else item for key, item in plain.items()}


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
        run.summary()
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

    def config(self) -> dict[str, Any]:
        """The stored settings as plain data. Reading them imports nothing and resolves no interpolation."""
        try:
            return migrated_config(msgspec.yaml.decode(self.config_path.read_bytes(), type=dict[str, Any]))
        except msgspec.DecodeError:
            raise UserError(
                f"{self.config_path} is not a run's settings. Restore it, or choose another out=."
            ) from None

    def settings(self) -> RunSettings:
        try:
            with user_code.refused("Choose another out=."):
                return RunSettings.from_dict(self.config())
        except UserError as error:
            raise UserError(f"Cannot use {self.config_path}: {error}") from None

    def rows(self) -> list[Row]:
        """Every whole row. A kill can leave the last line unfinished."""
        if not self.metrics_path.exists():
            return []
        content = self.metrics_path.read_bytes()
        try:
            return msgspec.json.Decoder(Row).decode_lines(content[: content.rfind(b"\n") + 1])
        except msgspec.DecodeError as error:
            raise UserError(f"{self.metrics_path} is damaged ({error}). Restore it, or train again.") from None

    def summary(self) -> dict[str, Any]:
        """Empty if the run was killed before it wrote one."""
        if not self.summary_path.exists():
            return {}
        try:
            summary = msgspec.json.decode(self.summary_path.read_bytes(), type=dict[str, Any])
        except msgspec.DecodeError as error:
            raise UserError(
                f"{self.summary_path} is damaged ({error}). Delete it and repeat the run's command."
            ) from None
        if summary.get("format_version") != FORMAT_VERSION:
            raise UserError(f"{self.path} has format version {summary.get('format_version')}. Upgrade dpi to open it.")
        return summary

    def check_holds(self, settings: RunSettings) -> None:
        """Refuse a directory that holds anything but this run."""
        if self.config_path.exists():
            stored, wanted = self.settings().identity(), settings.identity()
            differing = sorted(key for key in stored | wanted if stored.get(key) != wanted.get(key))
            if differing and all(".inputs." in key for key in differing):
                files = [key.partition(".inputs.")[2] for key in differing]
                if all(name.endswith(".py") for name in files) and self.summary().get("status") == "failed":
                    return  # the user has mended the code that raised
                raise UserError(f"{', '.join(files)} changed after {self.path} was trained. Choose another out=.")
            if differing:
                changes = ", ".join(f"{key} is {stored.get(key)} there, not {wanted.get(key)}" for key in differing[:3])
                raise UserError(f"{self.path} holds a run with other settings ({changes}). Choose another out=.")
        elif self.path.exists() and (not self.path.is_dir() or any(self.path.glob("[!.]*"))):
            raise UserError(f"{self.path} exists and is not a run directory. Choose a new or empty directory for out=.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Create the directory, and be its only writer."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock", blocking=False).acquire()
        except filelock.Timeout:
            raise UserError(
                f"{self.path} is already running in another process. Wait, or choose another out=."
            ) from None
        with lock:
            yield

    def write_settings(self, settings: RunSettings) -> None:
        write_atomically(self.config_path, yaml.safe_dump(settings.to_dict(), sort_keys=False).encode())
        trust.remember(self.path, settings.to_dict()["env"])

    def write_rows(self, rows: list[Row]) -> None:
        write_atomically(self.metrics_path, "".join(f"{json.dumps(row, allow_nan=False)}\n" for row in rows).encode())

    def append_row(self, row: Row) -> None:
        with self.metrics_path.open("a") as file:
            file.write(f"{json.dumps(row, allow_nan=False)}\n")

    def flush_rows(self) -> None:
        """Put the rows on the disk, before a checkpoint that counts on them."""
        with self.metrics_path.open("a") as file:
            os.fsync(file.fileno())

    def write_summary(self, status: Status, figures: Mapping[str, Any]) -> dict[str, Any]:
        summary = {"status": None, **figures} | {"status": status, "format_version": FORMAT_VERSION, **provenance()}
        write_atomically(self.summary_path, json.dumps(summary, indent=2, allow_nan=False).encode())
        return summary
