"""Replaces a user's own file, so that a reader finds either all of the old content or all of the new."""

import os
import shutil
import uuid

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError


def replace_file(path: str, data: bytes, old_data: bytes | None) -> None:
    """`old_data` is what the caller read, or None if there was no file. A link and the permissions stay."""
    is_local = not storage.is_remote(path)
    if is_local:
        path = os.path.realpath(path)
        if os.path.isdir(path) or (old_data is not None and not os.access(path, os.W_OK)):
            raise PipelineError(f"{path} is not a file that can be written.")
    folder, _, name = path.rpartition("/")
    draft = f"{folder}/.{name}.{uuid.uuid4().hex[:8]}"
    files = storage.file_system(path)
    try:
        with files.create(draft) as stream:
            if is_local and old_data is not None:
                shutil.copymode(path, draft)
            stream.write(data)
            if is_local:
                stream.flush()
                os.fsync(stream.fileno())
        if (storage.read_bytes(path) if storage.exists(path) else None) != old_data:
            raise PipelineError(f"{path} was changed meanwhile, and is left as it is. Run the command again.")
        files.move([draft], [path])
    finally:
        files.delete([draft])
