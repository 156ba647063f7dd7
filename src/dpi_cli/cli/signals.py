"""Stopping between iterations, when all can be saved."""

import contextlib
import dataclasses
import signal
from collections.abc import Callable, Iterator
from typing import Any


@dataclasses.dataclass
class StopRequest:
    signal: int | None = None


@contextlib.contextmanager
def deferred_stop(on_stop: Callable[[], None] = lambda: None) -> Iterator[StopRequest]:
    """Note the first Ctrl-C or SIGTERM, and stop at once on the second."""
    request = StopRequest()

    def note(number: int, frame: Any) -> None:
        if request.signal is not None:
            raise KeyboardInterrupt
        request.signal = number
        on_stop()

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def postponed(number: int | None) -> Iterator[StopRequest]:
    """Note a signal, and hand it to its usual handler afterwards, unless the note has been cleared."""
    request = StopRequest()
    if number is None:
        yield request
        return
    before = signal.signal(number, lambda number, frame: setattr(request, "signal", number))
    try:
        yield request
    finally:
        signal.signal(number, before)
    if request.signal is not None:
        signal.raise_signal(number)


@contextlib.contextmanager
def hidden_from_children(number: int) -> Iterator[None]:
    """Processes that this thread starts never get the signal. This process still does, if it has another thread."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [number])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
