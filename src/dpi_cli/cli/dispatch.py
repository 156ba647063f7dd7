"""Finding the command that the words name, and turning its faults into short messages."""

import argparse
import importlib
import io
import os
import sys
from types import ModuleType
from typing import NoReturn

from dpi_cli.cli import commands
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.runtime import configure_jax
from dpi_cli.settings import user_code

DESCRIPTION = "Learn controllers from few samples. For example: dpi train env=hopper algo=aggrevated_ilqg"
EXIT_BAD_INPUT = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message[0].upper()}{message[1:]}. See '{self.prog} --help'.")


def run_command(words: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a path with accents, in a locale without them
    try:
        return _dispatch(words)
    except UserError as error:
        print(f"dpi: {error}", file=sys.stderr)
        return EXIT_BAD_INPUT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return 1
    except OSError as error:
        print(f"dpi: {error}. Mend that and repeat the command: nothing saved earlier is lost.", file=sys.stderr)
        return 1
    except Exception as error:
        if user_code.users_frame(error) is None:
            raise
        print(f"dpi: Your code raised {user_code.describe_fault(error)}", file=sys.stderr)
        return 1


def _dispatch(words: list[str]) -> int:
    names = commands.names()
    if words[:1] in (["-sc"], ["--shell-completion"]):  # Hydra's completion script calls the program without a command
        words.insert(0, "train")
    name = next((word for word in words if word in names), None)
    if name is None or (words[0] != name and not words[0].startswith("-")):
        return _without_command(words, names)
    words.remove(name)
    command = _load(name)
    parser = _Parser(f"dpi {name}", description=command.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    command.add_arguments(parser)
    arguments = parser.parse_intermixed_args(words)
    configure_jax()
    return command.run(arguments)


def _without_command(words: list[str], names: list[str]) -> int:
    if words and not words[0].startswith("-"):
        raise unknown_name("command", words[0], names)
    if "--version" in words:
        print(f"dpi {importlib.import_module('importlib.metadata').version('dpi-cli')}")
        return 0
    lines = [f"  {name:<12}{(_load(name).__doc__ or '').splitlines()[0]}" for name in names]
    print("usage: dpi COMMAND [--help] ...", "", DESCRIPTION, "", *lines, sep="\n")
    return 0 if set(words) <= {"-h", "--help"} else EXIT_BAD_INPUT


def _load(name: str) -> ModuleType:
    return importlib.import_module(f"{commands.__name__}.{name}")
