"""Writing that survives a kill or a full disk, and never follows a link."""

import os
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Afterwards `path` holds either all of `content` or what it held before. A link there is replaced."""
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        with partial.open("xb") as file:  # exclusive creation refuses a link
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def make_own_directory(path: Path) -> bool:
    """Make `path` a real directory, in place of any link. True if it is new."""
    if path.is_symlink():
        path.unlink()
    is_new = not path.is_dir()
    path.mkdir(exist_ok=True)
    return is_new
