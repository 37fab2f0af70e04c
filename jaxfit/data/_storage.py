"""The ways in which a field is stored: in the JSON header, or as an array that the header names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np


class Storage(Protocol):
    """Turns a value into its part of the header, and back. `None` is stored as null.

    `arrays` are the archive's. `suffix` tells apart the arrays of a list's items, as in `_0`.
    """

    def write(self, value: Any, arrays: dict[str, Any], suffix: str = "") -> Any: ...

    def read(self, stored: Any, arrays: Mapping[str, Any]) -> Any: ...


@dataclass(frozen=True)
class Plain:
    """Text, numbers, and tuples and dicts of them. `kind` is called on what was read."""

    kind: Callable[[Any], Any] = lambda value: value

    def write(self, value: Any, arrays: dict[str, Any], suffix: str = "") -> Any:
        if isinstance(value, Mapping):
            return {name: self.write(item, arrays) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.write(item, arrays) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    def read(self, stored: Any, arrays: Mapping[str, Any]) -> Any:
        return None if stored is None else self.kind(_with_tuples(stored))


@dataclass(frozen=True)
class Array:
    """An array in the archive, under `name`. The header holds that name."""

    name: str

    def write(self, value: Any, arrays: dict[str, Any], suffix: str = "") -> Any:
        if value is None:
            return None
        assert self.name + suffix not in arrays, "two fields are stored under one name"
        arrays[self.name + suffix] = np.asarray(value)
        return self.name + suffix

    def read(self, stored: Any, arrays: Mapping[str, Any]) -> Any:
        return None if stored is None else arrays[stored]


@dataclass(frozen=True)
class Each:
    """A tuple whose items are all stored in one way."""

    item: Storage

    def write(self, value: Any, arrays: dict[str, Any], suffix: str = "") -> Any:
        if value is None:
            return None
        return [self.item.write(item, arrays, f"{suffix}_{n}") for n, item in enumerate(value)]

    def read(self, stored: Any, arrays: Mapping[str, Any]) -> Any:
        return None if stored is None else tuple(self.item.read(item, arrays) for item in stored)


@dataclass(frozen=True)
class Record:
    """An instance `of` a dataclass, as a JSON object with these `fields`.

    A field that a file lacks takes the class's default. `unsaved` gives the value on reading of
    each field that is left out on purpose.
    """

    of: type
    fields: Mapping[str, Storage]
    unsaved: Mapping[str, Any] = field(default_factory=dict)

    def write(self, value: Any, arrays: dict[str, Any], suffix: str = "") -> Any:
        if value is None:
            return None
        return {n: how.write(getattr(value, n), arrays, suffix) for n, how in self.fields.items()}

    def read(self, stored: Any, arrays: Mapping[str, Any]) -> Any:
        if stored is None:
            return None
        found = {n: how.read(stored[n], arrays) for n, how in self.fields.items() if n in stored}
        return self.of(**self.unsaved, **found)


def plain(*names: str) -> dict[str, Storage]:
    """Fields that are stored as they are."""
    return dict.fromkeys(names, Plain())


def _with_tuples(stored: Any) -> Any:
    if isinstance(stored, dict):
        return {name: _with_tuples(item) for name, item in stored.items()}
    return tuple(map(_with_tuples, stored)) if isinstance(stored, list) else stored
