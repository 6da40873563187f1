"""The Latin letters by which Chinese titles are filed and abbreviated."""

import functools
import importlib.util
import json
import unicodedata
from pathlib import Path


@functools.cache
def _readings() -> dict[str, str]:
    """Loads only pypinyin's table of characters. Importing it would load its phrases too, which takes far longer."""
    spec = importlib.util.find_spec("pypinyin")
    table: dict[str, str] = json.loads(
        Path(spec.origin if spec and spec.origin else "").with_name("pinyin_dict.json").read_bytes()
    )
    return table


def initials_of(character: str) -> set[str]:
    """Gives the first letter of each of the character's readings, in lower case."""
    readings = _readings().get(str(ord(character)), "").split(",")
    return {unicodedata.normalize("NFD", reading)[0] for reading in readings if reading}
