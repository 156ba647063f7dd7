"""Faults that the user can mend, reported as one short message."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """The message names the cause and the remedy. It is printed without a traceback."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    """An error that suggests the nearest known name, or lists them all."""
    known = sorted(known)
    nearest = difflib.get_close_matches(name, known, n=1)
    remedy = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."
    return UserError(f"Unknown {kind} '{name}'. {remedy}")
