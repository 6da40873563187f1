"""Connecting to MongoDB, and saying what went wrong without saying the password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.storage.secrets import resolve_secret

if TYPE_CHECKING:
    from pymongo.collection import Collection

_URI = re.compile(r"(mongodb(?:\+srv)?://)(?:([^:@/]*)(?::(.*))?@)?([^/?]*)/?([^?]*)(\?.*)?", re.DOTALL)
_SECRET_OPTION = re.compile(r"(?i)(password|authMechanismProperties)=")
_TIMEOUTS_MS = {"serverSelectionTimeoutMS": 4_000, "connectTimeoutMS": 4_000, "socketTimeoutMS": 30_000}
_UNAUTHORIZED = 13
_AUTHENTICATION_FAILED = 18


def is_mongo_uri(text: str) -> bool:
    return text.startswith(("mongodb://", "mongodb+srv://"))


def split_password(uri: str) -> tuple[str, str | None]:
    """Returns the URI without its password, and the password."""
    parts = _URI.fullmatch(uri)
    if not parts:
        raise PipelineError("A MongoDB address looks like mongodb://host/database.")
    scheme, user, password, hosts, database, options = parts.groups()
    if _SECRET_OPTION.search(options or ""):
        raise PipelineError("The MongoDB address has a secret among its options, where the job graph would keep it.")
    login = f"{user}@" if user else ""
    bare = f"{scheme}{login}{hosts}/{database}{options or ''}"
    if not database:
        raise PipelineError(f"{bare} names no database. Write mongodb://host/database.")
    return bare, unquote(password) if password else None


@dataclass(frozen=True)
class MongoCollection:
    """The address of a collection. `uri` has no password, and `password` is a reference to one."""

    uri: str
    name: str
    password: str | None = None

    def __str__(self) -> str:
        return f"{self.uri.partition('?')[0]} (collection {self.name})"

    @contextmanager
    def connect(self, password: str | None = None) -> Iterator["Collection[dict[str, Any]]"]:
        import pymongo
        from pymongo import errors

        settings: dict[str, Any] = {
            name: ms for name, ms in _TIMEOUTS_MS.items() if name.lower() not in self.uri.lower()
        }
        if password or self.password:
            settings["password"] = password or resolve_secret(self.password or "")
        try:
            client: pymongo.MongoClient[dict[str, Any]] = pymongo.MongoClient(self.uri, **settings)
        except (errors.PyMongoError, ValueError) as error:
            raise PipelineError(f"The MongoDB address {self} cannot be used: {error}") from None
        try:
            with client:
                yield client.get_default_database()[self.name]
        except errors.ConnectionFailure as error:
            cause = re.split(r" \(configured timeouts|, Timeout:", str(error))[0]
            raise PipelineError(f"MongoDB at {self} cannot be reached ({cause}). Check the host and port.") from None
        except errors.PyMongoError as error:
            raise PipelineError(f"MongoDB at {self} {_refusal(error)}") from None


def _refusal(error: Exception) -> str:
    code = getattr(error, "code", None)
    if code == _AUTHENTICATION_FAILED:
        return "refused the login: authentication failed. Check the user, the password and authSource."
    if code == _UNAUTHORIZED:
        return "refused the request: not authorized. Log in as a user whose role allows it."
    return f"failed: {str(error).partition(', full error')[0]}"
