"""The users whom a result has forgotten. It keeps only salted hashes of them, and keeps them out of all later runs."""

import base64
import contextlib
import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.arrays import Array, filled, string_hashes
from beam_pipeline.transforms.records.model import plain_user, text_array

_HINT_DIGITS = 5
_LOG_ENCODINGS = ("utf-8", "gb18030", "cp950")
_SEPARATORS = re.compile(r"""([\s\x00-\x1f,;|=/\\:&?!"'<>()\[\]{}，；]+)""")
_MOST_WORDS_OF_A_NAME = 4
_JSON_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


class ForgottenUsers:
    """Each salt has a list of entries. An entry is a few digits of a quick hash, and then a salted SHA-256.

    The quick hash is worked out for a whole column at once, and rules out nearly all users.
    """

    def __init__(self, *stored: Mapping[str, Sequence[str]]) -> None:
        self._by_salt: dict[str, set[str]] = {}
        for by_salt in stored:
            for salt, entries in by_salt.items():
                self._by_salt.setdefault(salt, set()).update(entries)

    def __bool__(self) -> bool:
        return any(self._by_salt.values())

    def to_json(self) -> dict[str, list[str]]:
        return {salt: sorted(entries) for salt, entries in sorted(self._by_salt.items()) if entries}

    def stage(self, staging: str) -> None:
        storage.write_bytes(f"{staging}/forgotten", json.dumps(self.to_json()).encode())

    @classmethod
    def staged_in(cls, staging: str) -> "ForgottenUsers":
        """Rejects carry no context, so the plan leaves these under a name that every step knows."""
        return cls(json.loads(storage.read_bytes(f"{staging}/forgotten")))

    def with_users(self, users: Iterable[str]) -> "ForgottenUsers":
        salt = min(self._by_salt, default=None) or secrets.token_hex(16)
        return ForgottenUsers(self.to_json(), {salt: _entries(salt, text_array(list(users)))})

    def without(self, users: Iterable[str]) -> "ForgottenUsers":
        names = text_array(list(users))
        return ForgottenUsers({salt: [*own - set(_entries(salt, names))] for salt, own in self._by_salt.items()})

    @cached_property
    def _is_hinted(self) -> Array:
        is_hinted = np.zeros(16**_HINT_DIGITS, bool)
        is_hinted[[int(entry[:_HINT_DIGITS], 16) for own in self._by_salt.values() for entry in own]] = True
        return is_hinted

    def among(self, users: pa.Array) -> Array:
        """Says for each user whether they are forgotten. The users may be dictionary encoded, or null."""
        if pa.types.is_dictionary(users.type):
            of_values = np.append(self.among(users.dictionary), False)
            return of_values[filled(users.indices, -1).to_numpy()]  # type: ignore[no-any-return]
        users = filled(users, "")
        is_forgotten = np.zeros(len(users), bool)
        suspects = np.flatnonzero(self._is_hinted.take(_hints(users)))
        names = users.take(suspects).dictionary_encode()
        for salt, own in self._by_salt.items():
            is_own = np.array([entry in own for entry in _entries(salt, names.dictionary)], bool)
            is_forgotten[suspects] |= is_own.take(names.indices.to_numpy())
        return is_forgotten

    def own_rejects(self, rejects: Sequence[Mapping[str, Any]]) -> list[bool]:
        """Says which rows of rejects/ are theirs. One whose user is unknown is if its path or its bytes name them."""
        words = [[reject["user"]] if "user" in reject else list(_names_in(reject)) for reject in rejects]
        owners = np.repeat(np.arange(len(rejects)), list(map(len, words)))
        is_named = self.among(text_array([word for own in words for word in own]))
        return list(np.isin(np.arange(len(rejects)), owners[is_named]).tolist())


def _hints(users: pa.Array) -> Array:
    return (string_hashes(users) >> np.uint64(64 - 4 * _HINT_DIGITS)).astype(np.int64)


def _entries(salt: str, users: pa.Array) -> list[str]:
    return [
        f"{hint:0{_HINT_DIGITS}x}{hashlib.sha256((salt + user).encode()).hexdigest()[:32]}"
        for hint, user in zip(_hints(users).tolist(), users.to_pylist(), strict=True)
    ]


def _names_in(reject: Mapping[str, Any]) -> set[str]:
    """Gives every stretch of a reject that may be a user: whole words, in any usual encoding and without escapes."""
    data = base64.b64decode(reject.get("bytes_base64", ""))
    texts = {data.decode(encoding, errors="replace") for encoding in _LOG_ENCODINGS}
    texts |= {reject["source"], reject["source"].rpartition("/")[2].partition(".")[0]}
    texts |= {unescaped for text in texts for unescaped in (unquote(text), _JSON_ESCAPES.sub(_unescaped, text))}
    names: set[str] = set()
    for pieces in map(_SEPARATORS.split, texts):
        for first in range(0, len(pieces), 2):
            names.update("".join(pieces[first : first + 2 * more + 1]) for more in range(_MOST_WORDS_OF_A_NAME))
    return {plain_user(name) or "" for name in names}


def _unescaped(escapes: re.Match[str]) -> str:
    with contextlib.suppress(UnicodeError):
        return bytes.fromhex(escapes[0].replace("\\u", "")).decode("utf-16-be")
    return escapes[0]
