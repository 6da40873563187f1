"""All that is known of what older releases wrote. Each function turns what is stored into today's form, in memory.

What cannot be recovered becomes an explicit unknown, such as `has_days` being false.

| State | Wrote |
|---|---|
| Version 1 | Counts by user and `show`, with no days, keywords or checksums |
| Version 2 | Counts by keywords. At first it kept the user `101.0` apart from `101` |
| Version 3 | Counts that came from version 1 are sets of keywords too. Inputs have checksums. There may be a ledger |
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import notices
from beam_pipeline.transforms.core.queries import compacted, with_columns
from beam_pipeline.transforms.history.ledger import Ledger
from beam_pipeline.transforms.history.state import Manifest, StatePart, checksum_of
from beam_pipeline.transforms.outputs.folder import TITLE_HITS
from beam_pipeline.transforms.profiles.counts import FIELDS, sum_of, with_sets
from beam_pipeline.transforms.profiles.figures import Figures
from beam_pipeline.transforms.records.fingerprints import InputFingerprint
from beam_pipeline.transforms.records.model import WHOLE_NUMBER, plain_user
from beam_pipeline.transforms.records.rows import plain_users, whole_decimals
from beam_pipeline.transforms.results.report.listings import Head, Listings
from beam_pipeline.transforms.results.report.text import readable
from beam_pipeline.transforms.storage.parts import Row

_LONE_SHOW = "\x1d"  # Version 2 kept a count of version 1 as this mark, a category, FIELDS and a title.
_BYTES_PER_ROW_IN_VERSION_1 = 5
_LATER_STATISTICS: dict[str, Any] = {
    # What the first release's statistics.json lacks.
    "suggestion_count": 0,
    "title_count": 0,
    "records_without_time": 0,
    "is_merged": False,
    "records_period": [],
    "profiles_period": [],
    "window": [],
    # What the first two releases lack.
    "has_input": True,
    "counted": None,
    "since": None,
    "until": None,
    "table_categories": [],
    "suggestion_examples": {},
    "encoding": "utf-8",
    "suggestion_marks": {},
    "suggestions_are_cut": False,
}


def upgraded_manifest(stored: dict[str, Any], stored_bytes: Callable[[], int]) -> Manifest:
    """Raises a KeyError, TypeError or ValueError if the manifest is damaged. `stored_bytes` sizes its parts."""
    fields = dict(stored)
    if fields["format_version"] != 1 and fields.pop("checksum") != checksum_of(fields):
        raise ValueError("its checksum is wrong")
    version = fields.pop("format_version")
    if version == 1:
        fields |= {"has_days": False, "has_keywords": False, "rows": stored_bytes() // _BYTES_PER_ROW_IN_VERSION_1}
    if version <= 2:
        fields.setdefault("has_plain_users", False)
        fields["settings"] = fields["settings"] | {"where": []}
        # The ninth value said where an unfinished last line began, and the eleventh named its counts.
        fields["inputs"] = [[_todays_address(entry[0]), *entry[1:8], *entry[9:10]] for entry in fields["inputs"]]
    fields["ledger"] = msgspec.convert(fields.get("ledger"), Ledger | None)
    fields["inputs"] = [InputFingerprint(*entry) for entry in fields["inputs"]]
    return Manifest(**fields)


def _todays_address(path: str) -> str:
    """Up to version 2, `hdfs:///logs/a` was stored as `hdfs://logs/a`. A host with a port was stored as it is."""
    return re.sub(r"^hdfs://(?![^/]*:\d+/)", "hdfs:///", path)


def upgraded_counts(stored: pa.RecordBatch) -> pa.RecordBatch:
    """Gives a part's counts as sets of keywords. Its users stay as they are spelt in the rest of its result."""
    if "half_line_of" in stored.schema.names:  # Version 2 kept the row of an unfinished last line apart.
        stored = stored.drop_columns("half_line_of")
    if "show" in stored.schema.names:
        stored = _shows_as_marked_sets(stored)
    is_lone = pc.starts_with(stored["keywords"].dictionary, _LONE_SHOW)
    if not pc.any(is_lone).as_py():
        return stored
    is_lone_row = is_lone.take(stored["keywords"].indices)
    lone = compacted(stored.filter(is_lone_row))
    return sum_of([compacted(stored.filter(pc.invert(is_lone_row))), *_marked_shows_as_sets(lone)])


def _shows_as_marked_sets(stored: pa.RecordBatch) -> pa.RecordBatch:
    counts = stored.rename_columns({"show": "keywords"})
    if "first_seen" in counts.schema.names:
        counts = with_columns(counts, day=pa.nulls(len(counts), pa.date32()))
    return with_sets(counts, pc.binary_join_element_wise(_LONE_SHOW, counts["keywords"].dictionary, ""))


def _marked_shows_as_sets(lone: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Version 1 counted each title, each category and all records apart, and did not say which titles shared a record.

    A count of today adds to its title, its category and the total at once. So each title's count is taken off again
    from a keyword that has only its category, and each category's from the untagged records. All three sums are then
    exact, and such a correction is negative where records had several titles.
    """
    shows = [show[1:].partition(FIELDS)[::2] for show in lone["keywords"].dictionary.to_pylist()]
    own_sets = [FIELDS.join(["", category, title]) if category else "" for category, title in shows]
    yield with_sets(lone, pa.array(own_sets, pa.string()))
    wider_sets = [FIELDS.join(["", category, ""]) if title else "" for category, title in shows]
    has_wider = pa.array([bool(category) for category, _ in shows], pa.bool_()).take(lone["keywords"].indices)
    corrections = with_sets(lone, pa.array(wider_sets, pa.string())).filter(has_wider)
    yield with_columns(corrections.select(["user", "keywords"]), records=pc.negate(corrections["records"]))


def counts_for_merging(manifest: Manifest) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
    """Gives the upgrade for parts that are to be merged. It also gives the rows of the user `101.0` to `101`."""
    if manifest.has_plain_users:
        return upgraded_counts
    return partial(_with_plain_users, whole_decimals if _may_have_decimals(manifest) else plain_users)


def _with_plain_users(respell: Callable[[pa.Array], pa.Array], stored: pa.RecordBatch) -> pa.RecordBatch:
    counts = upgraded_counts(stored)
    return with_columns(
        counts, user=respell(counts["user"].dictionary).dictionary_encode().take(counts["user"].indices)
    )


def _may_have_decimals(manifest: Manifest) -> bool:
    """A Parquet decimal was stored with all its places. From a text, `101.00` is a user of its own."""
    return not manifest.has_plain_users and any(one.path.lower().endswith(".parquet") for one in manifest.inputs)


def notes_for_merging(folder: str, manifest: Manifest) -> tuple[str, ...]:
    if manifest.has_plain_users or not manifest.user_key:
        return ()
    return (
        f"An older release made {folder} with `hash_users`, and hashed users such as 101.0 apart from 101. "
        "Hashes cannot be joined, so if its logs spell users that way, tag them again.",
    )


def stored_spellings(users: Iterable[str], manifest: Manifest, parts: Sequence[StatePart]) -> list[str]:
    """Gives the users, and after each the other ways in which this result may spell them, such as `101.0`."""
    endings = {"", ".0"}
    for part in parts if _may_have_decimals(manifest) else ():
        found = pc.extract_regex(part.counts()["user"].dictionary, rf"^(?:{WHOLE_NUMBER.pattern})(?P<ending>\.0+)$")
        endings.update(found.drop_null().field("ending").unique().to_pylist())
    spellings = []
    for user in users:
        plain = plain_user(user) or user
        spellings += [user, *(plain + ending for ending in sorted(endings) if WHOLE_NUMBER.fullmatch(plain))]
    return list(dict.fromkeys(spellings))


def upgraded_summary(stored: dict[str, Any]) -> dict[str, Any]:
    return {**stored, "records_filtered": stored.get("records_filtered", 0)} if stored.get("job") == "tag" else stored


def upgraded_statistics(stored: dict[str, Any]) -> dict[str, Any]:
    statistics = stored | {name: value for name, value in _LATER_STATISTICS.items() if name not in stored}
    # Before 0.2.0 labels had no votes, and titles rose and fell by their records.
    statistics["settings"] = {"min_affinity": 0, "min_days": 1} | statistics["settings"]
    statistics.setdefault("rejects_have_bytes", statistics["suggestions"] is not None)
    if counted := statistics["counted"]:
        counted.setdefault("has_other_tables", False)
        if counted["trend"]:
            counted["trend"] = {"ranked_by": "records", "incomplete_days": [], "titles_left_out": 0} | counted["trend"]
    return statistics


def stand_in_listings(statistics: dict[str, Any]) -> Listings:
    """The first releases wrote fewer TSV files. The statistics have the first rows of each."""
    titles = statistics["top_titles"]
    keywords = [
        show | {"keyword": show["title"], "example": readable("".join(example.values()))}
        for show in titles
        for example in show["examples"][:1] or [{}]
    ]
    keywords += [row | {"title": row["keyword"], "records": 0} for row in statistics["never_hit"]["keywords"]]
    suggestions = statistics["suggestions"] or []
    return Listings(
        Head(keywords, len(keywords), None),
        Head(titles, max(statistics["title_count"], len(titles)), None),
        Head(suggestions, max(statistics["suggestion_count"], len(suggestions)), None),
    )


def stand_in_titles(
    folder: str, counts: Iterable[pa.RecordBatch] | None, keyword_hits: list[Row] | None
) -> list[Row] | None:
    """Gives the rows of title_hits.tsv for a result that lacks the file, from its counts or else its keywords' hits."""
    if counts is not None:
        figures = Figures()
        for some in counts:
            figures.add(Figures(some))
        rows: list[Row] = figures.titles.total().to_pylist()
        return rows
    if keyword_hits is None:
        notices.tell(f"Note: {folder} has no counts by title, so titles are not compared. Tag again for them.")
        return None
    notices.tell(
        f"Note: {folder} has no {TITLE_HITS}, so a title counts only its most hit keyword. Tag again for exact figures."
    )
    return list({(row["title"], row["category"]): row for row in reversed(keyword_hits)}.values())
