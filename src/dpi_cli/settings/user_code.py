"""Python code that settings name: importing it, refusing to, and saying where it went wrong."""

import contextlib
import contextvars
import functools
import importlib
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from dpi_cli.errors import UserError, unknown_name

_PACKAGE = Path(__file__).parent.parent
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_refusal = contextvars.ContextVar[str | None]("refusal", default=None)
_in_users_code = contextvars.ContextVar("in_users_code", default=False)
_X64 = "jax_enable_x64"
_chose_x64 = False


def search_in(directories: Iterable[str | Path]) -> None:
    """Find modules here too. They rank last, so that a user's `random.py` cannot break a library."""
    sys.path += [name for name in dict.fromkeys(map(str, directories)) if name not in sys.path]
    importlib.invalidate_caches()


def searched_directories() -> list[str]:
    """Where the user's own modules may be."""
    return [str(Path(entry).resolve()) for entry in sys.path if not _is_library(entry)]


def _is_library(path: str) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return is_installed or any(Path(path).is_relative_to(library) for library in (_PACKAGE, _STANDARD_LIBRARY))


@contextlib.contextmanager
def refused(remedy: str) -> Iterator[None]:
    """Within this, settings may name no code: they were read from a directory that anyone could have written."""
    token = _refusal.set(remedy)
    try:
        yield
    finally:
        _refusal.reset(token)


def require_trust(what: str) -> None:
    """Call before running any code that settings name. `what` says which setting names it."""
    if remedy := _refusal.get():
        raise UserError(f"{what}, which was not imported. {remedy}")


@contextlib.contextmanager
def own_precision() -> Iterator[None]:
    """Run a user's code with JAX's 64-bit mode as that code last set it. Outside, dpi goes on in float32."""
    global _chose_x64
    if _in_users_code.get():
        yield
        return
    token = _in_users_code.set(True)
    if _chose_x64:
        importlib.import_module("jax").config.update(_X64, True)
    try:
        yield
    finally:
        _in_users_code.reset(token)
        if jax := sys.modules.get("jax"):
            _chose_x64 = jax.config.jax_enable_x64
            jax.config.update(_X64, False)
        elif os.environ.get(_X64.upper(), "").lower() in ("1", "true", "yes", "on"):  # JAX reads it on import
            _chose_x64, os.environ[_X64.upper()] = True, "0"


def chose_x64() -> bool:
    return _chose_x64


def import_module(name: str, setting: str) -> ModuleType:
    require_trust(f"{setting} names the Python module '{name}'")
    if name.endswith(".py") or not re.fullmatch(r"\w+(\.\w+)*", name):
        raise UserError(f"{setting} needs a module's name, not '{name}'. Write it as in an import, without '.py'.")
    try:
        with own_precision():
            return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise UserError(
                f"Cannot import '{name}' for {setting}: there is no such module. "
                "Put it in the working directory or in --config-dir, or install it."
            ) from None
        raise UserError(f"Cannot import '{name}' for {setting}: {describe_fault(error)}") from error


def load(reference: str, setting: str) -> Any:
    """What `module:name` refers to."""
    module_name, _, name = reference.rpartition(":")
    if not module_name or not name:
        raise UserError(f"Bad value for {setting}: write '{reference}' as module:name.")
    module = import_module(module_name, setting)
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        known = [f"{module_name}:{item}" for item in vars(module) if not item.startswith("_")]
        raise unknown_name(setting, reference, known) from None


def sources(modules: Iterable[str]) -> dict[str, Path]:
    """The files of those loaded modules that are the user's own."""
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in modules}
    return {f"{name}.py": Path(file) for name, file in files.items() if file and not _is_library(file)}


def users_frame(error: BaseException) -> traceback.FrameSummary | None:
    """The deepest line of the traceback that is in neither dpi nor an installed library."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(".py")]
    return next((frame for frame in reversed(frames) if not _is_library(frame.filename)), None)


def describe_fault(error: BaseException) -> str:
    """The error's first line, then the user's line that led to it, as Python would print that."""
    if isinstance(error, SyntaxError):
        line = (error.text or "").strip()
        return f'{type(error).__name__}: {error.msg}\n  File "{error.filename}", line {error.lineno}\n    {line}'
    first_line = str(error).strip().partition("\n")[0]
    cause = f"{type(error).__name__}: {first_line}".removesuffix(": ")
    # The user's code may be installed, and then looks like a library's.
    frame = users_frame(error) or traceback.extract_tb(error.__traceback__)[-1]
    if Path(frame.filename).is_relative_to(_PACKAGE):
        return cause
    return f'{cause}\n  File "{frame.filename}", line {frame.lineno}, in {frame.name}\n    {frame.line}'
