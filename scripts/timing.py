"""The time and memory of a whole command."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

DPI = (sys.executable, "-m", "dpi_cli")
ONE_THREAD = {"DPI_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PJRT_NPROC": "1"}


class Usage(NamedTuple):
    seconds: float
    processor_seconds: float
    gigabytes: float


def measure(*words: object, code: int = 0, **variables: str) -> Usage:
    """Run it with these environment variables. Any other exit code than `code` ends this program too."""
    with tempfile.TemporaryFile("w+") as errors:
        began, command = time.perf_counter(), list(map(str, words))
        process = subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != code:
            errors.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(time.perf_counter() - began, used.ru_utime + used.ru_stime, peak / 1e9)
