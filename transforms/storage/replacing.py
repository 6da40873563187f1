"""Replaces a user's own file, so that a reader finds either all of the old content or all of the new."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from typing import BinaryIO

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Gives a stream to a draft, which takes the file's place if no error comes. A link and the permissions stay."""
    is_local = not storage.is_remote(path)
    if is_local:
        path = os.path.realpath(path)
        if os.path.exists(path) and not (os.path.isfile(path) and os.access(path, os.W_OK)):
            raise PipelineError(f"{path} is not a file that can be written.")
    folder, _, name = path.rpartition("/")
    draft = f"{folder}/.{name}.{uuid.uuid4().hex[:8]}"
    files = storage.file_system(path)
    try:
        with files.create(draft) as stream:
            if is_local and os.path.exists(path):
                shutil.copymode(path, draft)
            yield stream
            if is_local:
                stream.flush()
                os.fsync(stream.fileno())
        files.move([draft], [path])
    finally:
        files.delete([draft])


def replace_file(path: str, data: bytes, old_data: bytes | None) -> None:
    """`old_data` is what the caller read, or None if there was no file."""
    with replacing(path) as stream:
        stream.write(data)
        if (storage.read_bytes(path) if storage.exists(path) else None) != old_data:
            raise PipelineError(f"{path} was changed meanwhile, and is left as it is. Run the command again.")
