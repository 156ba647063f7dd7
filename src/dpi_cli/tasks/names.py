"""Finding the entries of a vector by name, group, number or wildcard."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence

from dpi_cli.errors import UserError, unknown_name

AXES = ("x", "y", "z")
QUATERNION_PARTS = ("w", *AXES)
CLOCK = ("clock.sin", "clock.cos")


class Names:
    """Entries whose names differ only after the last dot form a group. `*` stands for any text without a dot."""

    def __init__(self, entries: Iterable[str], aliases: Mapping[str, str] | None = None) -> None:
        self.entries, self.aliases = tuple(entries), dict(aliases or {})
        groups = collections.defaultdict(list)
        for index, name in enumerate(self.entries):
            if "." in name:
                groups[name.rpartition(".")[0]].append(index)
        for group in groups.values():  # sensing one entry of a vector moves it ahead of the others
            parts = {index: self.entries[index].rpartition(".")[2] for index in group}
            if all(part in QUATERNION_PARTS or part.isdecimal() for part in parts.values()):
                group.sort(key=lambda index, parts=parts: (len(parts[index]), parts[index]))
        self.groups = dict(groups) | {name: [index] for index, name in enumerate(self.entries)}

    def find(self, pattern: str) -> list[list[int]]:
        """The entries of each quantity that `pattern` names, if any."""
        if (name := self.aliases.get(pattern, pattern)) in self.groups:
            return [self.groups[name]]
        if pattern == "observation":
            return [list(range(len(self.entries)))]
        if pattern.isdecimal():
            return [[int(pattern)]] if int(pattern) < len(self.entries) else []
        expression = re.compile("[^.]*".join(map(re.escape, pattern.split("*"))))
        matches = (self.aliases.get(name, name) for name in self.groups if expression.fullmatch(name))
        return [self.groups[name] for name in matches if name in self.groups]

    def match(self, pattern: str, kind: str, also_known: Sequence[str] = ()) -> list[list[int]]:
        if found := self.find(pattern):
            return found
        if pattern.isdecimal():
            raise UserError(f"The {kind} {pattern} is past the end: the entries are 0 to {len(self.entries) - 1}.")
        if "*" in pattern:
            examples = ", ".join(self.entries[:3])
            raise UserError(f"The {kind} '{pattern}' matches nothing. Names look like {examples}: see 'dpi check'.")
        raise self._unknown(pattern, kind, also_known)

    def indices(self, patterns: Iterable[str], kind: str) -> list[int]:
        """Each entry that any pattern names, once."""
        return list(
            dict.fromkeys(index for pattern in patterns for group in self.match(pattern, kind) for index in group)
        )

    def counterpart(self, name: str, size: int, role: str) -> list[int]:
        """The entries of a quantity that another, of `size` entries, is compared with."""
        entries = self.indices([name], "quantity")
        if len(entries) not in (1, size):
            raise UserError(f"The {role} is {name}, which has {len(entries)} entries and needs {size}. Name another.")
        return entries * (size // len(entries))

    def is_quaternion(self, entries: Iterable[int]) -> bool:
        return tuple(self.entries[entry].rpartition(".")[2] for entry in entries) == QUATERNION_PARTS

    def _unknown(self, name: str, kind: str, also_known: Sequence[str]) -> UserError:
        """Blame the first part of `kind.object.quantity` that is wrong."""
        known = [*self.groups, *self.aliases]
        family, _, rest = name.partition(".")
        objects = {entry.split(".")[1] for entry in known if entry.startswith(f"{family}.")}
        if objects and (item := rest.partition(".")[0]) not in objects:
            return unknown_name(family, item, objects)
        if family in ("joint", "body", "site", "sensor", "actuator", "command") and not objects:
            return UserError(f"'{name}' names a {family}, and there is none. 'dpi check' prints the names.")
        siblings = [entry for entry in known if entry.startswith(f"{family}.{rest.partition('.')[0]}.")]
        return unknown_name("quantity" if siblings else kind, name, siblings or [*known, *also_known])
