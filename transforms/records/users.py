"""Temporary."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.records.model import WHOLE_NUMBER, plain_user


def spellings_of(user: str, decimal_endings: Iterable[str] = ()) -> list[str]:
    """Gives the ways in which a result of any release may spell the user, the given one first."""
    plain = plain_user(user) or user
    others = [plain + ending for ending in ("", ".0", *decimal_endings)] if WHOLE_NUMBER.fullmatch(plain) else []
    return list(dict.fromkeys([user, *others]))


def zero_endings(users: pa.Array) -> list[str]:
    """Gives the distinct runs of a point and zeros that follow whole numbers."""
    found = pc.extract_regex(users, rf"^(?:{WHOLE_NUMBER.pattern})(?P<ending>\.0+)$").drop_null()
    return list(found.field("ending").unique().to_pylist())
