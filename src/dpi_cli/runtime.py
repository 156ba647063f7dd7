"""Process-wide defaults: threads, and the compile cache."""

import contextlib
import glob
import os
import re
import warnings
from compression import zstd
from pathlib import Path
from typing import Any

import platformdirs

THREADS_VARIABLE = "DPI_THREADS"
"""Set to 1, it keeps MuJoCo's steps on the calling thread."""


def configure_jax() -> None:
    """Call before JAX is imported. These are environment variables so that a sweep's workers inherit them."""
    defaults = {
        # The thread count changes the low bits of large sums, so a fixed one keeps a run the same alone and in a sweep.
        "PJRT_NPROC": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "JAX_COMPILATION_CACHE_DIR": str(platformdirs.user_cache_path("dpi") / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        # A GPU otherwise multiplies float32 matrices in lower precision.
        "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    heal_compile_cache()


def heal_compile_cache() -> None:
    """Remove a cache entry that a kill cut short, when JAX warns of it. JAX itself never replaces an entry."""
    show = warnings.showwarning

    def remove_or_show(message: Warning | str, *details: Any, **keywords: Any) -> None:
        entry = re.match(r"Error reading persistent compilation cache entry for '([^'/]+)'", str(message))
        cache = Path(os.environ.get("JAX_COMPILATION_CACHE_DIR", ""))
        candidates = cache.glob(f"{glob.escape(entry[1])}-*-cache") if entry else ()
        if not [path for path in candidates if _removed_if_broken(path)]:
            show(message, *details, **keywords)

    if getattr(show, "__module__", None) != __name__:
        warnings.showwarning = remove_or_show
        warnings.filterwarnings("always", "Error reading persistent compilation cache entry")


def _removed_if_broken(entry: Path) -> bool:
    """The warning names only the function, which may have many entries. Each is one Zstandard frame."""
    with contextlib.suppress(OSError):
        try:
            zstd.decompress(entry.read_bytes())
        except zstd.ZstdError:
            entry.unlink()
            return True
    return False
