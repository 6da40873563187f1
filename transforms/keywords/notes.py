"""What a run says about how it read a keyword table."""

from collections.abc import Iterable
from dataclasses import dataclass

_COLUMNS_NAMED = 20


@dataclass(frozen=True)
class Notes:
    """A table is read in parts, whose notes add up. So each thing is said once."""

    layouts: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = ()
    aliases: int = 0
    overlong_aliases: int = 0
    first_list: str = ""  # The place and the text of the first cell that looks like a list.

    def __add__(self, other: "Notes") -> "Notes":
        return Notes(
            _distinct(self.layouts + other.layouts),
            _distinct(self.unused_columns + other.unused_columns),
            self.aliases + other.aliases,
            self.overlong_aliases + other.overlong_aliases,
            self.first_list or other.first_list,
        )

    def sentences(self) -> list[str]:
        said = list(self.layouts)
        if self.unused_columns:
            said.append(f"These columns of the keyword table are ignored: {listed(self.unused_columns)}.")
        if self.aliases:
            said.append(f"Took {self.aliases:,} alias(es) from the keyword table's column of aliases.")
        if self.overlong_aliases:
            said.append(f"Left out {self.overlong_aliases:,} alias(es) that are too long for a keyword.")
        if self.first_list:
            said.append(f"{self.first_list} looks like a list, and was kept whole. `list_separator` cuts such cells.")
        return said


def listed(names: Iterable[str]) -> str:
    given = list(names)
    more = f" and {len(given) - _COLUMNS_NAMED:,} more" if len(given) > _COLUMNS_NAMED else ""
    return ", ".join(given[:_COLUMNS_NAMED]) + more


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(texts))
