"""Process-wide defaults: threads, and the compile cache."""

import os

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
