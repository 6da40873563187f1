"""`audience` and `forget`."""

import contextlib
import re
import sys

from beam_pipeline.cli.beam_flags import apply_beam_flags
from beam_pipeline.cli.output import load_json, printable
from beam_pipeline.cli.parser import Call
from beam_pipeline.cli.settings import as_wrong_call, profiles_collection
from beam_pipeline.jobs.tag.forgetting import Forgetter
from beam_pipeline.report.page import STATISTICS
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import notices
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.files import decode_table
from beam_pipeline.transforms.outputs.folder import SUCCESS, locked
from beam_pipeline.transforms.outputs.reading import parts_of, rows_in
from beam_pipeline.transforms.profiles.audience import Audience
from beam_pipeline.transforms.profiles.database import ProfileStore
from beam_pipeline.transforms.profiles.privacy import UserHasher
from beam_pipeline.transforms.profiles.state import EarlierRun
from beam_pipeline.transforms.records.spec import absolute_paths, encoding_name
from beam_pipeline.transforms.records.users import spellings_of
from beam_pipeline.transforms.storage.listing import list_folders
from beam_pipeline.transforms.storage.secrets import check_reference
from beam_pipeline.transforms.tagging.selection import Selection


def print_audience(call: Call) -> None:
    apply_beam_flags(call)
    flags = call.flags
    if len(flags.folder) > 1 or (flags.top or 0) < 0:
        raise FlagError(
            "Give one result, and a --top that is not negative. To join several, merge them with --merge_with."
        )
    folder = storage.absolute(flags.folder[0])
    parts = parts_of(folder, "profiles") if storage.exists(f"{folder}/{SUCCESS}") else []
    if not parts:
        raise PipelineError(
            f"{folder} is not a finished result with profiles. Only a tag run with --user_field has them."
        )
    statistics = load_json(folder, STATISTICS)
    labels = [label.strip() for label in flags.label or []]
    without = [label.strip() for label in flags.without or []]
    known = printable(", ".join(list(statistics["users"])[:20])) or "none"
    for label in [*labels, *without]:
        if label not in statistics["users"]:
            notices.tell(f"Note: no user of this result has the category {label!r}. Its categories: {known}.")
    with as_wrong_call():
        since = Selection.of(flags.since, None, None, statistics["settings"]["timezone"]).since
    profiles = (row for part in parts for row in rows_in(part, ["user", "labels", "categories"]))
    if since is not None and not _have_times(parts):
        notices.tell("Note: these profiles have no times, so --since leaves nobody. Tag with --time_field.")
    users = Audience(labels, without, since).among(profiles, flags.top)
    sys.stdout.writelines(printable(user) + "\n" for user in users)


def _have_times(profile_parts: list[str]) -> bool:
    for part in profile_parts:
        for profile in rows_in(part, ["categories"]):
            if any(entry["last_seen"] for entry in profile["categories"]):
                return True
    return False


def forget_users(call: Call) -> None:
    apply_beam_flags(call)
    flags = call.flags
    with as_wrong_call():
        encoding = encoding_name(flags.encoding)
        key = flags.hash_users and check_reference(flags.hash_users, "--hash_users")
        store = flags.profiles_to and ProfileStore(profiles_collection(flags, None), force=True)
    path = storage.absolute(flags.users)
    text = decode_table(storage.read_bytes(path), path, encoding)
    names = sorted({line.strip() for line in re.split("[\r\n]", text)} - {""})
    if not names:
        raise PipelineError(f"{path} names no user. Write one on each line.")
    runs = [EarlierRun.open(folder) for folder in list_folders(absolute_paths(flags.folder), but="")]
    endings = {ending for run in runs for ending in run.decimal_endings()}
    names = sorted({spelling for name in names for spelling in spellings_of(name, endings)})
    hasher = UserHasher(key) if key else None
    stored_as = [*names, *map(hasher.hash, names)] if hasher else names
    for run in runs:
        check_key(run, hasher, names)
    for run in runs:
        with contextlib.nullcontext() if storage.is_remote(run.folder) else locked(run.folder):
            done = Forgetter(run.folder, names, stored_as).forget()
        print(
            f"{run.folder}: removed {done.profiles:,} profile(s) and {done.tagged:,} record(s). Rejects have no known "
            f"user: dropped the {done.rejects:,} whose bytes hold one of the names.",
            flush=True,
        )
    if store:
        print(f"Removed {store.remove(stored_as, None).removed:,} profile(s) from {store.collection}.")


def check_key(run: EarlierRun, hasher: UserHasher | None, names: list[str]) -> None:
    are_hashes = all(re.fullmatch("[0-9a-f]{64}", name) for name in names)
    if run.manifest.user_key not in (None, hasher and hasher.key_check) and not are_hashes:
        raise PipelineError(
            f"The users of {run.folder} are hashed. Give --hash_users with the key that it was made with."
        )
