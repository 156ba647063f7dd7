"""Stopping between iterations, when all can be saved."""

import contextlib
import dataclasses
import signal
from collections.abc import Iterator
from typing import Any


@dataclasses.dataclass
class StopRequest:
    signal: int | None = None


@contextlib.contextmanager
def deferred_stop() -> Iterator[StopRequest]:
    """Note the first Ctrl-C or SIGTERM, and stop at once on the second."""
    request = StopRequest()

    def note(number: int, frame: Any) -> None:
        if request.signal is not None:
            raise KeyboardInterrupt
        request.signal = number

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
