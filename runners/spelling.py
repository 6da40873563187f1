"""Finding the flag or the command that a misspelt word was meant to be."""

import difflib
from collections.abc import Iterable


def as_flag_name(word: str) -> str:
    """Writes a word as the names of flags are written: `--Text-Field` gives `text_field`."""
    return word.lstrip("-").lower().replace("-", "_")


def nearest(word: str, names: Iterable[str], least_similarity: float = 0.6) -> str | None:
    """Gives the name that is most like the word, or None if no name is near enough."""
    matches = difflib.get_close_matches(word, names, n=1, cutoff=least_similarity)
    return matches[0] if matches else None
