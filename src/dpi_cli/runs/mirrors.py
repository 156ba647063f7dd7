"""Copies of a run's rows for TensorBoard and Weights & Biases. `metrics.jsonl` stays the record."""

import contextlib
import importlib.util
import re
import secrets
from collections.abc import Callable, Iterator, Sequence

from dpi_cli.errors import UserError
from dpi_cli.files import make_own_directory, write_atomically
from dpi_cli.runs.directory import Row, RunDirectory, is_predicted
from dpi_cli.runs.observer import Observer
from dpi_cli.runs.settings import RunSettings

FLUSH_SECONDS = 5

Sink = Callable[[Row, dict[str, float]], None]
"""Takes a row, and those of its numbers that are new."""


@contextlib.contextmanager
def _tensorboard(run: RunDirectory, settings: RunSettings) -> Iterator[Sink]:
    """Each command writes the log afresh, so that a continued run shows one curve without repeats."""
    from tensorboardX import SummaryWriter

    make_own_directory(directory := run.path / "tensorboard")
    for old in directory.glob("events.out.tfevents.*"):
        old.unlink()
    # An absolute path cannot be taken for one of the library's s3:// or gs:// addresses.
    with SummaryWriter(str(directory.absolute()), flush_secs=FLUSH_SECONDS) as writer:

        def write(row: Row, numbers: dict[str, float]) -> None:
            for name in numbers.keys() - {"steps"}:
                writer.add_scalar(name, numbers[name], row["steps"])

        yield write


@contextlib.contextmanager
def _wandb(run: RunDirectory, settings: RunSettings) -> Iterator[Sink]:
    """A run keeps one id, so that continuing it adds to the same curve. W&B's step is the iteration."""
    import wandb

    make_own_directory(directory := run.path / "wandb")
    for entry in directory.iterdir():
        # The library would write through a link, and take its server's address from a file of settings.
        if entry.is_symlink() or entry.name == "settings":
            entry.unlink()
    if not (record := directory / "run_id").is_file():
        write_atomically(record, secrets.token_hex(8).encode())
    try:
        logger = wandb.init(
            dir=run.path.absolute(),
            id=record.read_text().strip(),
            resume="allow",
            name=run.path.resolve().name,
            group=settings.directory_name().rpartition("-seed")[0],
            config=settings.to_dict(),
            # Only settings and rows are sent. The system monitor would also probe for a cloud's metadata server.
            settings=wandb.Settings(
                console="off",
                silent=True,
                x_disable_stats=True,
                x_disable_meta=True,
                x_disable_machine_info=True,
                x_save_requirements=False,
            ),
        )
    except wandb.Error as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(f"wandb=true cannot log: {cause}. Run 'wandb login', or set WANDB_MODE=offline.") from None
    with logger:
        logger.define_metric("*", step_metric="steps")
        logged = logger.step

        def write(row: Row, numbers: dict[str, float]) -> None:
            if row["iteration"] >= logged:
                logger.log(numbers, step=row["iteration"])

        yield write


SERVICES = {"tensorboard": ("tensorboardX", _tensorboard), "wandb": ("wandb", _wandb)}
"""For each setting, which is also the name of an extra: its library, and how to open its log."""


def require_extras(settings: RunSettings) -> None:
    for name, (library, _) in SERVICES.items():
        found = getattr(settings, name) and importlib.util.find_spec(library)
        # A folder of logs named `wandb` passes for a package that has no file.
        if getattr(settings, name) and not (found and found.origin):
            raise UserError(f"{name}=true needs the {name} extra: pip install 'dpi-cli[{name}]'.")


@contextlib.contextmanager
def mirrored(observer: Observer, run: RunDirectory, settings: RunSettings) -> Iterator[Observer]:
    with contextlib.ExitStack() as stack:
        opened = [open_log(run, settings) for name, (_, open_log) in SERVICES.items() if getattr(settings, name)]
        yield _Mirror(observer, [stack.enter_context(log) for log in opened]) if opened else observer


class _Mirror(Observer):
    def __init__(self, observer: Observer, sinks: Sequence[Sink]) -> None:
        self._observer, self._sinks = observer, sinks
        self._last: Row = {}

    def on_notice(self, message: str) -> None:
        self._observer.on_notice(message)

    def on_history(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self._copy(row)
        self._observer.on_history(rows)

    def on_row(self, row: Row) -> None:
        self._copy(row)
        self._observer.on_row(row)

    def should_stop(self) -> bool:
        return self._observer.should_stop()

    def _copy(self, row: Row) -> None:
        """The last row comes again with its closing evaluation."""
        copied = self._last if self._last.get("iteration") == row["iteration"] else {}
        numbers: dict[str, float] = {
            name: value for name, value in row.items() if isinstance(value, int | float) and copied.get(name) != value
        }
        if is_predicted(row):  # so that no chart sets a predicted score beside a measured one
            numbers = {re.sub("^eval_", "predicted_", name): value for name, value in numbers.items()}
        for sink in self._sinks:
            sink(row, numbers)
        self._last = row
