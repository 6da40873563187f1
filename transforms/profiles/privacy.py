"""Users as keyed hashes."""

import hmac

import pyarrow as pa

from beam_pipeline.transforms.storage.secrets import resolve_secret


class UserHasher:
    """HMAC-SHA256 in hex. Without the key, a hash cannot be checked against a guess."""

    def __init__(self, key_reference: str) -> None:
        self._key = resolve_secret(key_reference).encode()

    def hash(self, user: str) -> str:
        return hmac.digest(self._key, user.encode(), "sha256").hex()

    def hash_all(self, users: pa.Array) -> pa.Array:
        encoded = users.dictionary_encode()
        return pa.array(map(self.hash, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)

    @property
    def key_check(self) -> str:
        return self.hash("\0key check")[:16]
