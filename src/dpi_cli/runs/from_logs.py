"""A run on `env=logs`, which goes on when its log has grown."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from dpi_cli.networks.tensors import fill_tree, named_arrays
from dpi_cli.policies.storage import SavedPolicy
from dpi_cli.runs.directory import Row
from dpi_cli.runs.experiment import Arrays, Experiment, Notes, Progress

LOG_COUNTERS = ("predicted", "logged_steps", "earlier_steps", "earlier_iterations")


class LogsExperiment(Experiment):
    """Its steps are taken in the model. Each row says how long the log was, and where training on that one began."""

    def start(self) -> Progress:
        arrays, notes = super().start()
        return Progress(arrays, Notes(notes.row | self._counters(notes.row)))

    def has_budget(self, row: Row) -> bool:
        return super().has_budget(row | self._counters(row))

    def restored(self, blank: Arrays, arrays: Mapping[str, np.ndarray], row: Row) -> Arrays:
        return self.carried_over(blank, arrays) if self._has_grown(row) else super().restored(blank, arrays, row)

    def carried_over(self, blank: Arrays, arrays: Mapping[str, np.ndarray]) -> Arrays:
        """What was learned in the model of a shorter log is kept, unless the history has changed its shape."""
        with contextlib.suppress(KeyError, ValueError):
            earlier = fill_tree(Arrays(blank.state, None, None), arrays).state  # pyright: ignore[reportArgumentType]
            return blank._replace(state=self.algorithm.carried_over(earlier, blank.state))
        return blank

    def start_after(self, state: Any) -> Progress:
        arrays, notes = self.start()
        return Progress(self.carried_over(arrays, named_arrays({"state": state})), notes)

    def advance(self, progress: Progress) -> Progress:
        row, counters = progress.notes.row, self._counters(progress.notes.row)
        if self._has_grown(row):  # scores under the earlier model say nothing of which policy is best now
            progress = self.evaluate(progress._replace(notes=Notes(row)))
        arrays, notes = super().advance(progress)
        return Progress(arrays, notes._replace(row=notes.row | counters))

    def pictures(self, progress: Progress, summary: Mapping[str, Any]) -> dict[str, bytes]:
        from dpi_cli.runs.plant_pictures import draw_closed_loop, draw_predictions

        task: Any = self.task.for_evaluation()
        policy = progress.arrays.best_policy if summary["hand_over"]["policy"] == "best" else self.policy(progress)
        closed_loop = draw_closed_loop(task, SavedPolicy.of(policy, task.spec))
        return {"predictions.png": draw_predictions(task), "closed_loop.png": closed_loop}

    def _has_grown(self, row: Row) -> bool:
        return row.get("logged_steps") != self.task.logged_steps()

    def _counters(self, row: Row) -> Row:
        fresh = True, self.task.logged_steps(), row.get("steps", 0), row.get("iteration", 0)
        return dict(zip(LOG_COUNTERS, fresh if self._has_grown(row) else map(row.get, LOG_COUNTERS), strict=True))
