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

_ADDRESS = re.compile(r"(mongodb(?:\+srv)?://)(?:([^:@/?]*)(?::([^@/]*))?@)?((?:[^:@/?]|:\d+\b)*)/([^?@]*)(\?\w+=.*)?")
# People also leave an @ or a slash in a password unescaped. Then all up to the last @ is the password.
_LOOSE_ADDRESS = re.compile(r"(mongodb(?:\+srv)?://)(?:([^:@/]*)(?::(.*))?@)?([^/?]*)/?([^?]*)(\?.*)?", re.DOTALL)
# These of the authMechanismProperties only name things. Another may be a token.
_PLAIN_PROPERTIES = ("SERVICE_NAME", "SERVICE_REALM", "SERVICE_HOST", "CANONICALIZE_HOST_NAME")
_TIMEOUTS_MS = {"connectTimeoutMS": 4_000, "socketTimeoutMS": 30_000}
_OWN_WAIT = re.compile(r"(?i)[?&;](serverSelection)?TimeoutMS=")
_FIRST_ANSWER_SECONDS = 4
UNAUTHORIZED = 13
_AUTHENTICATION_FAILED = 18


def is_mongo_uri(text: str) -> bool:
    return text.startswith(("mongodb://", "mongodb+srv://"))


def split_password(uri: str) -> tuple[str, str | None]:
    """Returns the URI without its password, and the password."""
    parts = _ADDRESS.fullmatch(uri) or _LOOSE_ADDRESS.fullmatch(uri)
    if not parts:
        raise PipelineError("A MongoDB address looks like mongodb://host/database.")
    scheme, user, password, hosts, database, options = parts.groups()
    if any(map(_is_secret, re.split("[?&;]", options or ""))):
        raise PipelineError("The MongoDB address has a secret among its options, where the job graph would keep it.")
    login = f"{user}@" if user else ""
    bare = f"{scheme}{login}{hosts}/{database}{options or ''}"
    if not database:
        raise PipelineError(f"{bare} names no database. Write mongodb://host/database.")
    return bare, unquote(password) if password else None


def _is_secret(option: str) -> bool:
    name, _, value = option.partition("=")
    if name.lower() == "authmechanismproperties":
        return any(one.partition(":")[0].upper() not in _PLAIN_PROPERTIES for one in unquote(value).split(","))
    return name.lower().endswith("password")


@dataclass(frozen=True)
class MongoCollection:
    """The address of a collection. `uri` has no password, and `password` is a reference to one."""

    uri: str
    name: str
    password: str | None = None

    def __str__(self) -> str:
        return f"{self.uri.partition('?')[0]} (collection {self.name})"

    @contextmanager
    def connect(self, password: str | None = None, is_checked: bool = False) -> Iterator["Collection[dict[str, Any]]"]:
        """Requests wait as long as the driver does, which outlasts an election.

        A wrong address must fail sooner. So some member has to answer at once, unless the address `is_checked` already.
        """
        import pymongo
        from bson.errors import BSONError
        from pymongo import errors

        settings: dict[str, Any] = {
            name: ms for name, ms in _TIMEOUTS_MS.items() if name.lower() not in self.uri.lower()
        }
        # A date that Python cannot hold must not stop the reading.
        settings["datetime_conversion"] = "DATETIME_AUTO"
        if password or self.password:
            settings["password"] = password or resolve_secret(self.password or "")
        try:
            client: pymongo.MongoClient[dict[str, Any]] = pymongo.MongoClient(self.uri, **settings)
        except (errors.PyMongoError, ValueError) as error:
            raise PipelineError(f"The MongoDB address {self} cannot be used: {error}") from None
        try:
            with client:
                if not is_checked and not _OWN_WAIT.search(self.uri):
                    with pymongo.timeout(_FIRST_ANSWER_SECONDS):
                        client.admin.command("ping", read_preference=pymongo.ReadPreference.NEAREST)
                yield client.get_default_database()[self.name]
        except errors.ConnectionFailure as error:
            cause = re.split(r" \(configured timeouts|, Timeout:", str(error))[0]
            raise PipelineError(f"MongoDB at {self} cannot be reached ({cause}). Check the host and port.") from None
        except errors.BulkWriteError as error:
            first, *_ = error.details["writeErrors"] + error.details["writeConcernErrors"]
            raise PipelineError(f"MongoDB at {self} refused a write: {first['errmsg']}") from None
        except (errors.PyMongoError, BSONError) as error:
            raise PipelineError(f"MongoDB at {self} {_refusal(error)}") from None


def _refusal(error: Exception) -> str:
    code = getattr(error, "code", None)
    if code == _AUTHENTICATION_FAILED:
        return "refused the login: authentication failed. Check the user, the password and authSource."
    if code == UNAUTHORIZED:
        return "refused the request: not authorized. Log in as a user whose role allows it."
    if "wire version" in str(error):
        return "is older than 4.4, the oldest that this PyMongo speaks to. For 4.2, install pymongo==4.10.1."
    return f"failed: {str(error).partition(', full error')[0]}"
