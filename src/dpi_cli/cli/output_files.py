"""The files that a command's --out names."""

import sys
from collections.abc import Collection
from pathlib import Path

from dpi_cli.errors import UserError
from dpi_cli.files import write_atomically


def output_path(name: str, suffixes: Collection[str]) -> tuple[Path, str]:
    """The path and the format that its suffix asks for. Call it before the work, so that a slip costs nothing."""
    path = Path(name).expanduser()
    if (suffix := path.suffix.lower().removeprefix(".")) not in suffixes or path.is_dir():
        raise UserError(f"--out {name} must be a file that ends in one of: .{', .'.join(suffixes)}.")
    return path, suffix


def save(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    print(f"Wrote {path}", file=sys.stderr)
