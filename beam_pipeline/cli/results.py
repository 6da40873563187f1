"""`audience`, `export`, `profile`, `diff`, `report` and `forget`: the commands that work on a finished result."""

import contextlib
import io
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.cli.output import print_table, printable
from beam_pipeline.cli.parser import Call
from beam_pipeline.cli.settings import as_wrong_call, profiles_collection
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import notices
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.history.publishing import CHANGES
from beam_pipeline.transforms.outputs.folder import REPORT, locked
from beam_pipeline.transforms.outputs.formats import write_table
from beam_pipeline.transforms.profiles.counts import NO_COUNTS
from beam_pipeline.transforms.profiles.mongo import ProfileStore
from beam_pipeline.transforms.profiles.privacy import UserHasher
from beam_pipeline.transforms.profiles.profile import Tastes
from beam_pipeline.transforms.profiles.rule import VOTES_IN_WORDS
from beam_pipeline.transforms.profiles.scope import Scope
from beam_pipeline.transforms.records.rows import is_utf8
from beam_pipeline.transforms.records.spec import absolute_paths, encoding_name
from beam_pipeline.transforms.records.text import is_wide, read_chunks
from beam_pipeline.transforms.records.times import time_zone
from beam_pipeline.transforms.results.forget import Forgetter, lift
from beam_pipeline.transforms.results.questions import (
    FLAT_TABLES,
    MEMBERS,
    Audience,
    changes_between,
    counts_of,
    flat_table,
    labels_of,
    titles_meant,
)
from beam_pipeline.transforms.results.report.page import render
from beam_pipeline.transforms.results.result import Result
from beam_pipeline.transforms.storage.listing import list_folders
from beam_pipeline.transforms.storage.parts import Row
from beam_pipeline.transforms.storage.replacing import replacing
from beam_pipeline.transforms.storage.secrets import check_reference
from beam_pipeline.transforms.tagging.selection import Selection

_TITLES_SHOWN = 10
_CATEGORIES_NAMED = 20


def print_audience(call: Call) -> None:
    flags = call.flags
    if len(flags.folder) > 1 or (flags.top or 0) < 0:
        raise FlagError(
            "Give one result, and a --top that is not negative. To join several, merge them with --merge_with."
        )
    result = Result.open(flags.folder[0])
    manifest, statistics = result.state.manifest, result.statistics
    labels = [label.strip() for label in flags.label or []]
    without = [label.strip() for label in flags.without or []]
    known = printable(", ".join(list(statistics["users"])[:_CATEGORIES_NAMED])) or "none"
    for label in [*labels, *without]:
        if label not in statistics["users"]:
            notices.tell(f"Note: no user of this result has the category {label!r}. Its categories: {known}.")
    with as_wrong_call():
        since = Selection.of(flags.since, None, None, statistics["settings"]["timezone"]).since
    if since is not None and not manifest.has_days and not any("day" in one.schema.names for one in result.counted()):
        raise PipelineError("These profiles have no times, which --since needs. Tag with --time_field.")
    titles = []
    for name in map(str.strip, flags.title or []):
        meant = titles_meant(result, name)
        if not meant:
            notices.tell(f"Note: this result has no title or keyword {name!r}.")
        titles += meant or [name]
    members = Audience(labels, without, titles, since).among(result, flags.top)
    if flags.output:
        _write_flat_file(call, result, MEMBERS, members)
        return
    for batch in members:
        sys.stdout.writelines(printable(user) + "\n" for user in batch["user"].to_pylist())


def export_table(call: Call) -> None:
    folder, *names = call.flags.result_and_table
    if len(names) != 1 or names[0] not in FLAT_TABLES:
        raise FlagError(f"Give a result, and one of the tables {' and '.join(FLAT_TABLES)}.")
    result = Result.open(folder)
    _write_flat_file(call, result, FLAT_TABLES[names[0]], flat_table(result, names[0]))


def _write_flat_file(call: Call, result: Result, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    format_name = call.flags.output.lower().rpartition(".")[2]
    if format_name not in ("tsv", "csv", "parquet"):
        raise FlagError("--output must end in .tsv, .csv or .parquet.")
    path = _checked_output(call, [result])
    with replacing(path) as stream:
        rows = write_table(stream, format_name, schema, batches)
    print(f"Wrote {rows:,} row(s) to {path}")


def _checked_output(call: Call, results: list[Result]) -> str:
    output = storage.absolute(call.flags.output)
    if output.startswith(tuple(f"{result.folder}/" for result in results)):
        raise FlagError("--output is inside a result. Choose a file outside it.")
    if storage.exists(output) and not call.flags.overwrite:
        raise PipelineError(f"{output} exists. Add --overwrite to replace it.")
    return output


def print_profile(call: Call) -> None:
    flags = call.flags
    if len(flags.result_and_user) != 2:
        raise FlagError("Give a result and one user: profile DIR USER.")
    hasher = _hasher(flags.hash_users)
    folder, user = flags.result_and_user
    result = Result.open(folder)
    _check_key(result, hasher, [user])
    by_spelling = {spelling: _counts_of(result, spelling, hasher) for spelling in result.spellings_of([user])}
    found = [spelling for spelling, counts in by_spelling.items() if len(counts)]
    if not found:
        raise PipelineError(f"{result.folder} has no record of the user {user!r}. Check the spelling.")
    if len(found) > 1:
        mend = "Tag its logs again" if result.state.manifest.user_key else "Give it to --merge_with"
        notices.tell(f"Note: this result counts {found[0]} and {found[1]} apart. {mend} to make them one user.")
    for spelling in found:
        if spelling != found[0]:
            print()
        _print_reasons(result, spelling, by_spelling[spelling])


def _hasher(key_reference: str | None) -> UserHasher | None:
    with as_wrong_call():
        key = key_reference and check_reference(key_reference, "--hash_users")
    return UserHasher(key) if key else None


def _check_key(result: Result, hasher: UserHasher | None, names: list[str]) -> None:
    are_hashes = all(re.fullmatch("[0-9a-f]{64}", name) for name in names)
    if result.state.manifest.user_key not in (None, hasher and hasher.key_check) and not are_hashes:
        raise PipelineError(
            f"The users of {result.folder} are hashed. Give --hash_users with the key that it was made with."
        )


def _counts_of(result: Result, user: str, hasher: UserHasher | None) -> pa.RecordBatch:
    hashed = counts_of(result, hasher.hash(user)) if hasher else NO_COUNTS
    return hashed if len(hashed) else counts_of(result, user)


def _print_reasons(result: Result, user: str, stored: pa.RecordBatch) -> None:
    rule, timezone = result.rule, result.statistics["settings"]["timezone"]
    counts = Scope(result.window).counted(stored)
    records, all_records = (pc.sum(some["records"]).as_py() or 0 for some in (counts, stored))
    tastes = Tastes.of(counts, rule)
    active_days = pc.sum(tastes.users["active_days"]).as_py() or 0
    print(f"{printable(user)} has {records:,} record(s), on {active_days:,} active day(s).")
    if result.window:
        first, last = result.window.dates
        print(f"The window is {first} to {last}, in {timezone}. {all_records - records:,} more are outside it.")
    print(VOTES_IN_WORDS, rule.in_words(), sep="\n")
    if not len(tastes.categories):
        print("No record that counts was tagged, so the user has no label.")
        return
    if "day" not in counts.schema.names:
        print("The result has no times, so all of it is one day. To count days, tag with --time_field.")
    shortfalls = rule.shortfalls(tastes.categories)
    titles = sorted(tastes.titles.to_pylist(), key=lambda row: (-row["score"], -row["records"]))
    for number, entry in sorted(enumerate(tastes.categories.to_pylist()), key=lambda pair: -pair[1]["score"]):
        reasons = " and ".join(reason for reason, applies in shortfalls.items() if applies[number])
        print(f"\n{printable(entry['category'])}: {f'lacks the label, with {reasons}' if reasons else 'has the label'}")
        print(
            f"  It got {entry['score']:.2f} of {active_days:,} vote(s), or {entry['affinity']:.1%}. It has "
            f"{entry['titles']:,} title(s) on {entry['days']:,} day(s), in {entry['records']:,} record(s), "
            f"which are {entry['share']:.1%} of the user's.",
            end="",
        )
        rows = [_title_cells(row, timezone) for row in titles if row["category"] == entry["category"]]
        print_table(["  Title", "Votes", "Days", "Records", "First day", "Last day"], rows)
    print("\nNo record that counts has any other category.")


def _title_cells(row: Row, timezone: str) -> list[str | int]:
    days = (_day_of(row[name], timezone) for name in ("first_seen", "last_seen"))
    return [f"  {row['title']}", f"{row['score']:.2f}", row["days"], row["records"], *days]


def _day_of(time: datetime | None, timezone: str) -> str:
    return str(time.astimezone(time_zone(timezone)).date()) if time else "-"


def print_diff(call: Call) -> None:
    flags = call.flags
    if len(flags.results) != 2:
        raise FlagError("Give two results: diff OLD NEW.")
    old, new = map(Result.open, flags.results)
    output = flags.output and _checked_output(call, [old, new])
    if old.has_state and new.has_state:
        if old.state.manifest.user_key != new.state.manifest.user_key:
            raise PipelineError("These results' users cannot be compared. Make both with the same --hash_users.")
        _print_labels(old, new, output)
    else:
        lack = f"{(new if old.has_state else old).folder} has no profiles, as it was made without --user_field"
        if output:
            raise PipelineError(f"{lack}. Leave --output out, to compare only the titles.")
        notices.tell(f"Note: {lack}. Labels are not compared.")
    before, after = old.titles(), new.titles()
    if before is not None and after is not None:
        _print_titles(before, after)


def _print_labels(old: Result, new: Result, output: str | None) -> None:
    counts: dict[str, Counter[str]] = {"gained": Counter(), "lost": Counter()}

    def counted() -> Iterator[pa.RecordBatch]:
        for batch in changes_between(labels_of(old), labels_of(new)):
            for change, labels in counts.items():
                labels.update(batch["label"].filter(pc.equal(batch["change"], change)).to_pylist())
            yield batch

    with replacing(output) if output else open(os.devnull, "wb") as stream:
        write_table(stream, "tsv", CHANGES, counted())
    gained, lost = counts.values()
    print(f"Users gained {gained.total():,} label(s), and lost {lost.total():,}.")
    labels = {*old.statistics["labels"], *new.statistics["labels"], *gained, *lost}
    ordered = sorted(labels, key=lambda label: (-gained[label] - lost[label], label))
    print_table(["Label", "Gained", "Lost"], [(label, gained[label], lost[label]) for label in ordered])


def _print_titles(old: list[Row], new: list[Row]) -> None:
    before, after = (Counter({(row["title"], row["category"]): row["records"] for row in rows}) for rows in (old, new))
    if before == after:
        print("\nNo title rose or fell.")
    for heading, moved in (("Titles that rose", after - before), ("Titles that fell", before - after)):
        shows = sorted(moved, key=lambda show: (-moved[show], show))[:_TITLES_SHOWN]
        rows = [(*show, before[show], after[show], f"{after[show] - before[show]:+,}") for show in shows]
        print_table([heading, "Category", "Old records", "New records", "Change"], rows, names=2)


def write_report(call: Call) -> None:
    for result in map(Result.open, call.flags.folder):
        with replacing(f"{result.folder}/{REPORT}") as stream:
            stream.write(render(result.summary, result.statistics, result.listings()))
        print(f"Wrote {result.folder}/{REPORT}")


def forget_users(call: Call) -> None:
    flags = call.flags
    with as_wrong_call():
        encoding = encoding_name(flags.encoding)
        store = flags.profiles_to and ProfileStore(profiles_collection(flags, None), force=True)
    hasher = _hasher(flags.hash_users)
    if not flags.users and not flags.lift:
        raise FlagError("Give --users, a file with one user on each line.")
    names = _users_in(storage.absolute(flags.users), encoding) if flags.users else []
    results = list(map(Result.open, list_folders(absolute_paths(flags.folder), but="")))
    names = sorted({spelling for result in results for spelling in result.spellings_of(names)})
    stored_as = [*names, *map(hasher.hash, names)] if hasher else names
    for result in results:
        _check_key(result, hasher, names)
    for result in results:
        with contextlib.nullcontext() if storage.is_remote(result.folder) else locked(result.folder):
            if flags.lift:
                lift(result, stored_as if flags.users else None)
                print(f"{result.folder}: later runs count {'these users' if flags.users else 'all users'} again.")
                continue
            done = Forgetter(result, names, stored_as).forget()
        print(
            f"{result.folder}: removed {done.profiles:,} profile(s) and {done.tagged:,} record(s), "
            f"and {done.rejects:,} reject(s).",
            flush=True,
        )
    if store and not flags.lift:
        print(f"Removed {store.remove(stored_as, None).removed:,} profile(s) from {store.collection}.")


def _users_in(path: str, encoding: str) -> list[str]:
    # A wrong guess at a short list would forget nobody, so the encoding is never detected here.
    data = storage.read_bytes(path)
    try:
        encoding, chunks = read_chunks(io.BytesIO(data), path, None, encoding, data)
        text = (
            b"".join(chunks).decode("utf-8" if is_wide(encoding) or is_utf8(data) else encoding).removeprefix("\ufeff")
        )
    except UnicodeError:
        raise PipelineError(f"{path} is not plain {encoding.upper()} text. Give --encoding.") from None
    names = sorted({line.strip() for line in re.split("[\r\n]", text)} - {""})
    if not names:
        raise PipelineError(f"{path} names no user. Write one on each line.")
    return names
