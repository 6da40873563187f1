"""Declaring a setting once. The command line's flag, its help and the template's parameter are all made from that.

    @dataclass(frozen=True)
    class Limits:
        most_rows: int = setting(100, "Read at most this many rows")

Here `flags_of(Limits)` gives `--most_rows`, and `from_values(Limits, vars(parsed_flags))` gives the `Limits`.
"""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class Flag:
    name: str
    help: str
    default: object = None
    kind: Callable[[str], object] = str  # `bool` makes an on/off flag.
    choices: tuple[str, ...] = ()
    repeats: bool = False
    required: bool = False
    is_place: bool = False  # Whether it names a file or a secret, which may be in the cloud.
    spellings: tuple[str, ...] = ()  # Another program's names for it, with their dashes.


def setting(default: Any, help: str, **details: Any) -> Any:
    """Declares a field of a dataclass. `details` are those of `Flag`. The kind is the default's, unless it is given."""
    kind = type(default) if isinstance(default, bool | int | float) else str
    return field(default=default, metadata={"flag": replace(Flag("", help, default, kind), **details)})


def flags_of(kind: Any, *names: str) -> list[Flag]:
    """Gives the flags of a dataclass's settings: the named ones, or else all."""
    declared = {one.name: one.metadata["flag"] for one in dataclasses.fields(kind) if "flag" in one.metadata}
    return [replace(declared[name], name=name) for name in names or declared]


def from_values(kind: type[Settings], values: Mapping[str, Any], **other_fields: Any) -> Settings:
    """Makes the dataclass from those of the values that are its settings, and from the other fields."""
    own = {flag.name: values[flag.name] for flag in flags_of(kind) if flag.name in values}
    return kind(**(own | other_fields))
