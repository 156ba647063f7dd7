"""The `dpi` command. This module imports nothing at its top, so that an early Ctrl-C is caught too."""

import sys

EXIT_INTERRUPTED = 130


def main(words: list[str] | None = None) -> int:
    try:
        from dpi_cli.cli.dispatch import run_command

        return run_command(list(sys.argv[1:] if words is None else words))
    except BaseException as error:
        # Python wraps an interrupt that arrives while a class or an extension module is being made.
        if not isinstance(error.__cause__ or error, KeyboardInterrupt):
            raise
        print("dpi: Interrupted. Repeat the command to go on.", file=sys.stderr)
        return EXIT_INTERRUPTED
