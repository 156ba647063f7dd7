"""Hydra's flags that show something and run nothing: `--cfg`, `--info` and tab completion."""

import argparse
import contextlib
import logging
import os
import shlex
import sys
from collections.abc import Sequence
from typing import Any

import hydra
import msgspec
from omegaconf import OmegaConf

from dpi_cli.cli import commands
from dpi_cli.cli.catalogue import BUILT_IN, add_config_arguments, primary_config
from dpi_cli.cli.compose import Composer
from dpi_cli.cli.hydra_app import HYDRA_VERSION
from dpi_cli.cli.overrides import Word
from dpi_cli.cli.plain_data import MISSING, literal
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.runs.settings import flatten

SHELLS = ("bash", "fish", "zsh")
COMPOSING_COMMANDS = ("train", "check", "tune")
"""Those that take Hydra's words."""


def show_job(composer: Composer, words: Sequence[str], resolve: bool, package: str | None) -> None:
    """`--cfg job`. Where the settings are complete, what dpi works out from files and models is filled in."""
    words = _with_algorithm_if_known(composer, words)
    raw = composer.values(words, resolve=False)
    if _is_incomplete(raw):
        return print_settings(literal(composer.values(words)) if resolve else raw, package)
    environment = composer.environment(words)
    try:
        environment.require_trainable()
    except UserError:
        filled = composer.values(words) | {"env": msgspec.to_builtins(environment)}
    else:
        filled = composer.settings(words).to_dict()
    return print_settings(literal(filled) if resolve else _with_interpolations(literal(filled), raw), package)


def print_settings(values: dict[str, Any], package: str | None) -> None:
    """As a file that composes again, without what dpi records by itself."""
    values = {key: item for key, item in values.items() if key != "command"}
    for group, recorded in (("env", "inputs"), ("algo", "inputs"), ("start", "digest")):
        (values.get(group) or {}).pop(recorded, None)
    shown: Any = values
    for key in package.split(".") if package not in (None, "_global_") else ():
        if not isinstance(shown, dict) or key not in shown:
            raise unknown_name("package", str(package), [*values, *flatten(values)])
        shown = shown[key]
    if isinstance(shown, dict | list):
        print(f"# @package {package or '_global_'}\n{OmegaConf.to_yaml(shown)}", end="")
    else:
        print(shown)


def show_with_hydra(composer: Composer, words: Sequence[str], flags: Sequence[str]) -> None:
    words = composer.with_ready_launcher(_with_algorithm_if_known(composer, words))
    _run_hydra(composer, [*composer.hydra_words(words), *flags])


def complete(words: Sequence[str]) -> None:
    """`-sc install=SHELL`, `uninstall=SHELL`, or the `query=SHELL` that the installed script makes."""
    action, _, shell = words[0].partition("=") if len(words) == 1 else ("", "", "")
    if action not in ("install", "uninstall", "query") or shell not in SHELLS:
        raise UserError(f"-sc takes install=SHELL or uninstall=SHELL, where SHELL is {', '.join(SHELLS)}.")
    if action != "query":
        return _run_hydra(Composer([BUILT_IN]), ["-sc", *words])
    line = os.environ.get("COMP_LINE", "")
    typed = line.split()[1:] + [""] * line.endswith(" ")
    if len(typed) == 1:
        print(*(name for name in commands.names() if name.startswith(typed[0])), sep="\n")
    elif typed and typed[0] in COMPOSING_COMMANDS:
        with contextlib.suppress(UserError, argparse.ArgumentError, ValueError):  # a half-typed line may be anything
            _complete_setting(shlex.split(line.removesuffix(typed[-1]))[2:], typed[-1], words)
    return None


def _complete_setting(earlier: Sequence[str], last: str, query: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False, allow_abbrev=False)
    add_config_arguments(parser)
    flags, rest = parser.parse_known_args(earlier)
    composer = Composer(*primary_config(flags.config_dir, flags.config_name))
    # Only the choices of groups decide which settings there are. Of a sweep's choices the first will do.
    choices = [word.partition(",")[0] for word in rest if "=" in word and "." not in Word.of(word).key]
    choices = [word for word in choices if composer.is_group(Word.of(word).key) and "(" not in word]
    if not last.startswith("-"):
        _run_hydra(composer, ["-sc", *query], COMP_LINE=" ".join(["dpi", *composer.hydra_words(choices), last]))


def _run_hydra(composer: Composer, arguments: Sequence[str], **variables: str) -> None:
    """Hydra's own command line. It reads `sys.argv` and the environment, and prints through the root logger."""
    from unittest import mock  # it is slow to import, and `--cfg job` does not need it

    root = logging.getLogger()
    argv, environment, handlers, level = sys.argv, dict(os.environ), root.handlers, root.level
    sys.argv, root.handlers = ["dpi", *arguments], []
    os.environ.update(variables, HYDRA_FULL_ERROR="1")  # so that its errors are raised, and can be shortened
    try:
        # argparse checks that each help is text, and Hydra 1.3 gives one as an object. Its help is never shown here.
        with composer.as_hydra(), mock.patch.object(argparse.ArgumentParser, "_check_help"):
            hydra.main(str(BUILT_IN), composer.files.primary, HYDRA_VERSION)(lambda config: None)()
    finally:
        sys.argv, root.handlers = argv, handlers
        root.setLevel(level)
        os.environ.clear()
        os.environ.update(environment)


def _with_algorithm_if_known(composer: Composer, words: Sequence[str]) -> Sequence[str]:
    is_known = not _is_incomplete({"env": composer.values(words, resolve=False)["env"]})
    return composer.with_algorithm(words) if is_known else words


def _is_incomplete(values: dict[str, Any]) -> bool:
    return "schema" not in values["env"] or MISSING in flatten(values).values()


def _with_interpolations(filled: Any, raw: Any) -> Any:
    if isinstance(filled, dict) and isinstance(raw, dict):
        return {key: _with_interpolations(item, raw.get(key)) for key, item in filled.items()}
    return raw if "${" in str(raw) else filled
