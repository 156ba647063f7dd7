"""Faults that the user can mend, reported as one short message."""

import difflib
from collections.abc import Iterable

MOST_LISTED = 30


class UserError(Exception):
    """The message names the cause and the remedy. It is printed without a traceback."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    """An error that suggests the nearest known name, or lists them all."""
    known = sorted(known)
    nearest = difflib.get_close_matches(name, known, n=1) or difflib.get_close_matches(name.lower(), known, n=1)
    listed = ", ".join(known[:MOST_LISTED]) + (f" and {len(known) - MOST_LISTED} more" if known[MOST_LISTED:] else "")
    remedy = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {listed}."
    return UserError(f"Unknown {kind} '{name}'. {remedy}")
