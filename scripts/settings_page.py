"""Print docs/settings.md, which is made from the schemas."""

from collections.abc import Iterable

from dpi_cli.cli.catalogue import config_directories, group_options
from dpi_cli.cli.compose import Composer
from dpi_cli.runs.settings import RunSettings
from dpi_cli.settings.reference import schema_rows, setting_rows

HEADER = """# Settings

Give any of these as `key=value`. `dpi list NAME` prints one table, and `make docs` remakes this page from the schemas.
[`configs/tuned`](../configs/tuned) changes some defaults for particular pairs of environment and algorithm, and a run's
`config.yaml` holds what it really used. Each algorithm has its own default for `steps`.
"""


def table(title: str, rows: Iterable[tuple[str, str, str]]) -> str:
    lines = [f"| `{key}` | `{default}` | {meaning} |" for key, default, meaning in rows]
    return "\n".join([f"## {title}", "", "| setting | default | meaning |", "|---|---|---|", *lines, ""])


def page() -> str:
    directories = config_directories(None)
    composer, sections = (
        Composer(directories),
        [HEADER, table("Every run", schema_rows(RunSettings, {"steps": None}, ""))],
    )
    for group in ("env", "algo"):
        for name in sorted(group_options(group, directories)):
            sections.append(table(f"`{group}={name}`", setting_rows(composer.defaults(group, name), group)))
    return "\n".join(sections)


if __name__ == "__main__":
    print(page(), end="")
