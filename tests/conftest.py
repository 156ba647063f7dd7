import contextlib
import io
import sys
from typing import NamedTuple

import absl.logging
import pytest

from dpi_cli.runtime import configure_jax

configure_jax()
# Hydra's launchers reset logging, and absl's handler then closes its stream, which would be pytest's capture.
absl.logging.get_absl_handler().python_handler.setStream(sys.__stderr__)


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def dpi(tmp_path, tmp_path_factory, monkeypatch):
    """Run a command in this process, in an empty directory. A traceback fails the test."""
    from dpi_cli.cli.main import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))

    def run(*words):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = main([str(word) for word in words])
        return Result(code, out.getvalue(), err.getvalue())

    return run
