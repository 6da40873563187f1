"""Keeping the names of hashed and of forgotten users out of the paths that a result holds."""

import ast
import uuid
import zlib
from collections.abc import Callable, Iterable

from beam_pipeline.jobs.settings import TagJob
from beam_pipeline.transforms.core.masking import masked, names_in
from beam_pipeline.transforms.core.metrics import Totals
from beam_pipeline.transforms.history.forgotten import ForgottenUsers
from beam_pipeline.transforms.history.state import Manifest
from beam_pipeline.transforms.outputs.parts import Part, copy_with_sources
from beam_pipeline.transforms.profiles.privacy import UserHasher
from beam_pipeline.transforms.records.fields import folder_values
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.model import text_array
from beam_pipeline.transforms.storage.model import File


def path_checker(job: TagJob) -> Callable[[str], str]:
    """Gives the function that makes `InputFingerprint.path_check`. Under `hash_users` it needs the key."""
    if not job.hash_users:
        return lambda path: f"{zlib.crc32(ascii(path).encode()):08x}"
    hasher = UserHasher(job.hash_users)
    return lambda path: hasher.hash(ascii(path))[:8]


class HiddenNames:
    """The names in a run's paths that its result must not hold."""

    def __init__(self, job: TagJob, totals: Totals, manifest: Manifest | None, files: Iterable[File]) -> None:
        self._staging = job.claim.staging
        read = totals[ReadMetrics]
        self._names = set(read.named_users)
        paths = [
            *(file.path for file in files),
            *read.rejected,
            *(one.path for one in (manifest.inputs if manifest else ())),
        ]
        if job.hash_users:  # Files that were left out unread are named in the notes.
            of_folders = (folder_values(path, [job.input.user_field or ""]).values() for path in paths)
            self._names.update(user for users in of_folders for user in users if user)
        forgotten = ForgottenUsers(manifest.forgotten if manifest else {})
        if forgotten:
            names = text_array(list(names_in(paths)))
            self._names.update(names.filter(forgotten.among(names)).to_pylist())

    def from_text(self, text: str) -> str:
        return masked(text, self._names.__contains__) if self._names else text

    def from_parts(self, parts: dict[str, Part]) -> dict[str, Part]:
        """Stages a copy of each part of rejects/ that has such a name in a source."""
        changed = {}
        for name, part in parts.items():
            sources = {ast.literal_eval(key) for key, _ in part.runs if isinstance(key, str)}
            if any(self.from_text(source) != source for source in sources):
                changed[name] = part._replace(staged_path=f"{self._staging}/rejects-{uuid.uuid4().hex}")
                copy_with_sources(part.staged_path, changed[name].staged_path, self.from_text)
        return parts | changed
