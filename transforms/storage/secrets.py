"""Secrets by reference: the job graph holds only the place where a worker finds one."""

import os
import re

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError

_REFERENCE = re.compile(r"env:\w+|file:.+|projects/[^/]+/secrets/[^/]+(/versions/[^/]+)?")
FORMS = "env:NAME, file:PATH or projects/PROJECT/secrets/NAME"


def check_reference(reference: str, setting: str) -> str:
    if not _REFERENCE.fullmatch(reference):
        # The value stays out of the message: it is probably the secret itself.
        raise PipelineError(f"{setting} takes the place of a secret, not the secret itself: {FORMS}.")
    return "file:" + storage.absolute(reference[5:]) if reference.startswith("file:") else reference


def is_in_cloud(place: str) -> bool:
    """Says whether a path, or the reference to a secret, may need a cloud's client."""
    return place.startswith("projects/") or storage.is_remote(path_in(place))


def path_in(place: str) -> str:
    """Returns the absolute form of a path, or of the path in the reference to a secret."""
    return storage.absolute(place if place.startswith("file://") else place.removeprefix("file:"))


def resolve_secret(reference: str) -> str:
    kind, _, place = reference.partition(":")
    if kind == "env":
        secret = os.environ.get(place, "")
    elif kind == "file":
        secret = storage.read_bytes(place).decode().rstrip("\r\n")
    else:
        secret = _from_secret_manager(reference if "/versions/" in reference else reference + "/versions/latest")
    if not secret:
        raise PipelineError(f"The secret {reference} is empty or not set. Set it where the workers run.")
    return secret


def _from_secret_manager(version: str) -> str:
    try:
        from google.cloud.secretmanager import SecretManagerServiceClient
    except ImportError:
        raise PipelineError("Secret Manager needs the gcp extra: install beam-pipeline[gcp].") from None
    payload: bytes = SecretManagerServiceClient().access_secret_version(name=version).payload.data
    return payload.decode().rstrip("\r\n")
