"""Which code made a run."""

import functools
import hashlib
import importlib.metadata
import json
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent.parent
LIBRARIES = ("jax", "jaxlib", "numpy", "equinox", "optax", "gymnasium", "mujoco")


@functools.cache
def provenance() -> dict[str, Any]:
    """`source_digest` tells two states of the code apart even where there is no commit, or it has been edited."""
    versions = {"dpi": importlib.metadata.version("dpi-cli"), "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in LIBRARIES}
    source = b"".join(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))
    return {"versions": versions, "commit": _commit(), "source_digest": hashlib.sha256(source).hexdigest()[:16]}


def other_code(summary: dict[str, Any]) -> str | None:
    """A description of the code that wrote `summary`, if that is not the code now running."""

    def identity(record: dict[str, Any]) -> tuple[Any, ...]:
        return record.get("versions", {}).get("dpi"), record.get("commit"), record.get("source_digest")

    if identity(summary) == identity(provenance()):
        return None
    version, commit, source = identity(summary)
    return f"version {version}, commit {str(commit or 'unknown')[:10]}, source {source}"


def _commit() -> str | None:
    checkout = PACKAGE.parent.parent
    if (checkout / ".git").exists() and shutil.which("git"):
        result = subprocess.run(["git", "-C", checkout, "rev-parse", "HEAD"], capture_output=True, text=True)
        return result.stdout.strip() if result.returncode == 0 else None
    origin = importlib.metadata.distribution("dpi-cli").read_text("direct_url.json")
    return json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")
