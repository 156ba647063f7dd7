"""One step of many simulators, shared with a second thread whenever that is faster.

MuJoCo releases the GIL, but waking a thread costs as much as a small model's step, and the other core may be busy.
Both ways give the same numbers, so the choice is simply made by the clock.
"""

import contextvars
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from dpi_cli.runtime import THREADS_VARIABLE

RETRY_PERIOD, RETRY_LENGTH = 400, 8
"""In every period, this many calls take the way that has been slower."""
PACE_RATE = 0.1


class Lockstep:
    def __init__(self, thread_safe: bool) -> None:
        allowed = thread_safe and os.environ.get(THREADS_VARIABLE) != "1"
        self._helper = ThreadPoolExecutor(1, "simulators") if allowed else None
        self._calls, self._pace = 0, {False: 0.0, True: 0.0}
        """Recent seconds for each simulator, by whether the work was shared."""

    def map[Result](self, step: Callable[[int], Result], indices: Sequence[int]) -> list[Result]:
        if self._helper is None or len(indices) < 2:
            return [step(index) for index in indices]
        self._calls += 1
        shared = (self._pace[True] < self._pace[False]) != (self._calls % RETRY_PERIOD < RETRY_LENGTH)
        began = time.perf_counter()
        results = _share(self._helper, step, indices) if shared else [step(index) for index in indices]
        pace = (time.perf_counter() - began) / len(indices)
        self._pace[shared] += PACE_RATE * (pace - self._pace[shared])
        return results


def _share[Result](helper: ThreadPoolExecutor, step: Callable[[int], Result], indices: Sequence[int]) -> list[Result]:
    waiting, results = iter(indices), {}

    def work() -> None:
        for index in waiting:
            results[index] = step(index)

    helping = helper.submit(contextvars.copy_context().run, work)  # the context holds NumPy's error state
    try:
        work()
    finally:
        if not helping.cancel():
            helping.result()
    return [results[index] for index in indices]
