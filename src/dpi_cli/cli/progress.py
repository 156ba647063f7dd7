"""What a person sees of one run."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from dpi_cli.cli.signals import StopRequest
from dpi_cli.runs.directory import Row, RunDirectory, budget_used, is_predicted
from dpi_cli.runs.observer import Observer, Outcome
from dpi_cli.runs.settings import RunSettings

HIDDEN_METRICS = ("eval_steps", "eval_cost_deviation", "eval_episode_length", "step_cost", "best_eval_cost")
QUIET_SECONDS = 10.0
"""The longest that piped output goes without a line."""


def describe_scores(row: Mapping[str, Any]) -> str:
    """The evaluation metrics of a row or a summary."""
    hidden = (*HIDDEN_METRICS, "eval_cost") if "eval_return" in row else HIDDEN_METRICS
    shown = [key for key in row if (key.startswith("eval_") or key.endswith("_cost")) and key not in hidden]
    shown = [key for key in shown if "_info_" not in key]
    if failed := row.get("eval_failed_episodes"):
        of = f" of {row['eval_episodes']}" if "eval_episodes" in row else ""
        return f"no score, since {failed}{of} episodes failed"
    kind = "predicted " * is_predicted(row)
    return ", ".join(f"{kind}{key.removeprefix('eval_').replace('_', ' ')} {_number(row[key])}" for key in shown)


def share_done(settings: RunSettings, row: Mapping[str, Any]) -> float:
    (steps, iterations), cap = budget_used(row), settings.iterations
    return max(steps / max(settings.steps, 1), iterations / cap if cap else 0)


def plain_console() -> Console:
    """Users' text is printed as it is."""
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def _number(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.4g}"


class RunView(Observer):
    """A live bar on a terminal, and plain lines anywhere else."""

    def __init__(self, settings: RunSettings, stop: StopRequest) -> None:
        self._settings, self._stop = settings, stop
        self._console = plain_console()
        columns = (BarColumn(20), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}"))
        self._bar = Progress(*columns, console=self._console, transient=True, refresh_per_second=4)
        self._task = self._bar.add_task("compiling", total=1)
        self._scores, self._printed_at = "", time.monotonic()

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self._console.is_interactive:
                self._bar.stop()

    def on_start(self, run: RunDirectory) -> None:
        settings = self._settings
        self._console.print(f"{settings.algo.label()} on {settings.env.label()}, seed {settings.seed}, in {run.path}")
        if self._console.is_interactive:
            self._bar.start()

    def on_notice(self, message: str) -> None:
        self._console.print(message)

    def on_row(self, row: Row) -> None:
        self._scores = describe_scores(row) or self._scores
        if self._console.is_interactive:
            done = share_done(self._settings, row)
            self._bar.update(self._task, completed=done, description=f"{row['steps']:,} steps, {self._scores}")
        elif "eval_cost" in row or time.monotonic() - self._printed_at > QUIET_SECONDS:
            counters = f"iteration {row['iteration']}, {row['steps']:,} steps, {row['seconds']:.1f} s"
            print(f"{counters}: {describe_scores(row)}".removesuffix(": "), flush=True)
            self._printed_at = time.monotonic()

    def should_stop(self) -> bool:
        return self._stop.signal is not None


def print_outcome(outcome: Outcome) -> None:
    run, summary, fresh = outcome
    simulated = f"{summary['simulator_steps']:,} simulator steps, " if "simulator_steps" in summary else ""
    spent = f"{simulated}{summary['episodes']:,} episodes, {summary['seconds']:.1f} s of training"
    used = f"{summary['steps']:,} steps{' in the model' * is_predicted(summary)} ({spent})"
    if summary["status"] == "interrupted":
        print(f"Interrupted after {used}. Repeat the command to go on.")
        return
    print(f"{summary['status'].capitalize() if fresh else 'Already ' + summary['status']} after {used}.")
    if summary["status"] == "diverged":
        print("  A network or the episodes stopped being finite. Try a smaller step size or trust region.")
    else:
        print(f"  last policy: {describe_scores(summary)}")
    if "fitted_trials" in summary:
        print(f"  That is its last trial, with exploration noise. Its model is of {summary['fitted_trials']} trials.")
    elif summary["best_eval_cost"] is not None:
        name, sign = ("return", -1) if "eval_return" in summary else ("cost", 1)
        score = _number(sign * summary["best_eval_cost"])
        name = f"predicted {name}" if is_predicted(summary) else name
        print(f"  best policy: {name} {score} at iteration {summary['best_iteration']}")
    elif failed := summary.get("best_failed_episodes"):
        print(f"  best policy: iteration {summary['best_iteration']}, at which the fewest episodes failed ({failed})")
    if (choice := summary.get("hand_over")) and choice["policy"] == "best":
        print(f"  Exports and videos use the best policy. {choice['reason']}")
    if "no_progress" in summary:
        print(f"  {summary['no_progress']}")
    print(f"  curve: {run.curve_path}")
    if is_predicted(summary):
        print("  Nothing was measured on the plant. See predictions.png and closed_loop.png beside the curve.")
