"""CSV files as people save them: named columns of numbers, times and text. It needs no JAX."""

from dpi_cli.tables.reading import read_table
from dpi_cli.tables.table import Table

__all__ = ["Table", "read_table"]
