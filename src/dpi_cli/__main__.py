"""`python -m dpi_cli` is the `dpi` command."""

import sys

from dpi_cli.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
