"""How long this process has spent compiling, so that the seed that compiles does not look slower than the others."""

import jax.monitoring

_spans: list[tuple[float, float]] = [(0.0, 0.0)]
"""When each outermost span of compiling began, and the total at its end."""


def compile_seconds() -> float:
    """Tracing, lowering, and compiling or loading from the cache."""
    return _spans[-1][1]


def _note(event: str, start_time: float, end_time: float, **_: str | int) -> None:
    if event.startswith("/jax/core/compile/"):
        # A span is reported as it ends, so those that began after it were nested in it.
        while _spans[-1][0] >= start_time:
            _spans.pop()
        _spans.append((start_time, _spans[-1][1] + end_time - start_time))


jax.monitoring.register_event_time_span_listener(_note)
