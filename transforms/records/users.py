"""Users who have been through a floating-point column. `101.0` is the user `101`, and `1.58292E+18` is nobody."""

import re
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, flat, mask_of

ROUNDED = (
    "its user was rounded to scientific notation, as Excel does, and the lost digits cannot be restored "
    "(export the users as text)"
)
_LARGEST = 1 << 63
_WHOLE = re.compile("0|-?[1-9][0-9]*")  # No number is printed with a leading zero, so 007.0 is a name.
_POINT_ZERO = rf"^({_WHOLE.pattern})\.0$"
# Excel's form, in any locale; and the same once pandas or R has saved it again. An id such as 12E45 has no plus sign.
_SCIENTIFIC = r"^-?[1-9](?:(?:[.,][0-9]+)?E\+[0-9]{2,3}|(?:\.[0-9]{1,5})?e\+(?:1[1-9]|[2-9][0-9]))$"


def plain_user(user: object) -> str | None:
    """Gives the text of one user of any type. NaN is how pandas says that there is none."""
    if type(user) is not str and isinstance(user, float | Decimal):
        if user != user:
            return None
        if -_LARGEST < user < _LARGEST and user == int(user):
            return str(int(user))
    if user is None:
        return None
    text = str(user)
    return text[:-2] if text.endswith(".0") and _WHOLE.fullmatch(text[:-2]) else text


def spellings_of(user: str, decimal_endings: Iterable[str] = ()) -> list[str]:
    """Gives the ways in which a result of any release may spell the user, the given one first."""
    plain = plain_user(user) or user
    others = [plain + ending for ending in ("", ".0", *decimal_endings)] if _WHOLE.fullmatch(plain) else []
    return list(dict.fromkeys([user, *others]))


def zero_endings(users: pa.Array) -> list[str]:
    """Gives the distinct runs of a point and zeros that follow whole numbers."""
    found = pc.extract_regex(users, rf"^(?:{_WHOLE.pattern})(?P<ending>\.0+)$").drop_null()
    return list(found.field("ending").unique().to_pylist())


def whole_decimals(users: pa.Array) -> pa.Array:
    """Takes the zeros off the texts of decimals that are whole. Arrow spells 0 as 0E-10."""
    return pc.replace_substring_regex(users, rf"^(?:({_WHOLE.pattern})\.0+|(0)E-\d+)$", r"\1\2")


def plain_users(users: pa.Array) -> pa.Array:
    """Does what `plain_user` does to a column. Strings that need no change come back as the same object."""
    users = flat(users)
    if pa.types.is_decimal(users.type):  # Spark exports Oracle's NUMBER with ten places.
        return whole_decimals(users.cast(pa.string()))
    if pa.types.is_floating(users.type):
        encoded = users.dictionary_encode()
        return pa.array(map(plain_user, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)
    if not pa.types.is_string(users.type):
        users = users.cast(pa.string())
    data, offsets = bytes_and_offsets(users)
    if not (data == ord(".")).any():
        return users
    ends = offsets[1:]
    may_change = (data.take(ends - 2, mode="clip") == ord(".")) & (data.take(ends - 1, mode="clip") == ord("0"))
    if not may_change.any():
        return users
    changes = np.zeros(len(users), bool)
    changes[may_change] = mask_of(pc.match_substring_regex(users.filter(may_change), _POINT_ZERO))
    return pc.if_else(changes, pc.utf8_slice_codeunits(users, 0, -2), users) if changes.any() else users


def rounded_users(users: pa.Array) -> Array:
    """Says for each user whether it is in scientific notation, with fewer digits than its number has."""
    rounded = np.zeros(len(users), bool)
    data = bytes_and_offsets(users)[0]
    before_plus = data.take(np.flatnonzero(data[1:] == ord("+")))
    if not ((before_plus == ord("E")) | (before_plus == ord("e"))).any():
        return rounded
    rows = np.flatnonzero(mask_of(pc.match_substring_regex(users, _SCIENTIFIC)))
    parts = pc.extract_regex(users.take(rows), r"[.,]?(?P<decimals>[0-9]*)[Ee]\+(?P<exponent>[0-9]+)")
    decimals, exponents = parts.flatten()
    rounded[rows] = mask_of(pc.less(pc.binary_length(decimals), exponents.cast(pa.int32())))
    return rounded
