"""Taking users out of a finished result, in place.

Every file is replaced in one step, and the tagged rows go last, because they show which examples were theirs. So after
an interruption the result still opens, and a second run finishes the work. The manifest goes first, and remembers them.
"""

import csv
import io
import itertools
import os
import shutil
import zlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.arrays import mask_of
from beam_pipeline.transforms.core.masking import masked
from beam_pipeline.transforms.core.queries import with_columns
from beam_pipeline.transforms.core.spreadsheet import tsv_bytes, unguarded
from beam_pipeline.transforms.core.substrings import found_in
from beam_pipeline.transforms.history.forgotten import ForgottenUsers
from beam_pipeline.transforms.history.ledger import files_of_rows, runs_of
from beam_pipeline.transforms.history.publishing import CHANGES
from beam_pipeline.transforms.history.state import StatePart
from beam_pipeline.transforms.outputs.folder import (
    CHANGES_FILE,
    KEYWORD_HITS,
    MANIFEST,
    REPORT,
    STATISTICS,
    SUGGESTIONS,
    SUMMARY,
    TITLE_HITS,
    json_bytes,
)
from beam_pipeline.transforms.outputs.formats import parquet_bytes, write_table
from beam_pipeline.transforms.outputs.parts import LEDGER, copy_rows, copy_with_sources
from beam_pipeline.transforms.profiles.figures import Figures, UserDays, UserFigures
from beam_pipeline.transforms.profiles.profile import Tastes
from beam_pipeline.transforms.profiles.scope import Scope, latest
from beam_pipeline.transforms.results.report.page import render
from beam_pipeline.transforms.results.report.text import readable
from beam_pipeline.transforms.results.result import Result
from beam_pipeline.transforms.results.statistics import counted_statistics, on_one_line, title_hits
from beam_pipeline.transforms.storage.parts import Row, rows_in
from beam_pipeline.transforms.storage.replacing import replacing
from beam_pipeline.transforms.tagging.examples import EXCERPT
from beam_pipeline.transforms.tagging.index import KeywordIndex

_NOTE = "Some users have been forgotten. The totals of records still include theirs."
_REJECTS_AT_ONCE = 1000


@dataclass
class Forgotten:
    profiles: int = 0
    tagged: int = 0
    rejects: int = 0


def lift(result: Result, users: Iterable[str] | None) -> None:
    """Lets the users, or with None all who were forgotten, into later runs again."""
    manifest = result.state.manifest
    left = {} if users is None else ForgottenUsers(manifest.forgotten).without(users).to_json()
    ledger = manifest.ledger
    if ledger and left != manifest.forgotten:  # Any file may have rows of theirs, so all must be read again.
        ledger = replace(ledger, files=[file._replace(reading="") for file in ledger.files])
    with replacing(f"{result.folder}/{MANIFEST}") as stream:
        stream.write(replace(manifest, forgotten=left, ledger=ledger).to_bytes())


class Forgetter:
    def __init__(self, result: Result, names: Iterable[str], stored_as: Iterable[str]) -> None:
        """`stored_as` are the users as the result has them, which under `hash_users` is not their names."""
        self._result = result
        self._folder = result.folder
        self._manifest = result.state.manifest
        self._users = set(stored_as)
        self._scratch = f"{result.folder}/_staging/forgetting"
        self._names = {*names, *self._users, *map(quote, names)}
        self._name_lengths = sorted(set(map(len, self._names)), reverse=True)
        self._their_texts = b""

    def forget(self) -> Forgotten:
        system = storage.file_system(self._folder)
        system.delete_folder(f"{self._folder}/_staging")  # A run that was cut short may have left rows there.
        if not storage.is_remote(self._folder):
            os.mkdir(f"{self._folder}/_staging", 0o700)
        forgotten = ForgottenUsers(self._manifest.forgotten).with_users(self._users)
        inputs = [counted._replace(path=self._without_names(counted.path)) for counted in self._manifest.inputs]
        self._change_manifest(forgotten=forgotten.to_json(), inputs=inputs)
        theirs = {part: self._texts_in(part) for part in self._result.parts("tagged")}
        texts = pa.array({text for own in theirs.values() for text in own.values()}, pa.large_string())
        self._their_texts = "\0".join({*texts.to_pylist(), *on_one_line(texts).to_pylist()}).encode()
        done = Forgotten(tagged=sum(map(len, theirs.values())))
        self._forget_in_state()
        self._forget_in_ledger()
        for part in self._result.parts("profiles"):
            rows = {number for number, row in enumerate(rows_in(part, ["user"])) if row["user"] in self._users}
            done.profiles += self._drop_rows(part, rows)
        done.rejects = sum(self._forget_in_rejects(part, forgotten) for part in self._result.parts("rejects"))
        self._forget_in_changes()
        self._forget_in_tables()
        self._forget_in_report(done != Forgotten())
        for part, own in theirs.items():
            self._drop_rows(part, own.keys())
        system.delete_folder(f"{self._folder}/_staging")
        return done

    def _texts_in(self, part: str) -> dict[int, str]:
        """Gives the texts of their rows in a part of tagged/, by the rows' places."""
        rows = enumerate(rows_in(part, ["user", "text"]))
        return {number: row["text"] for number, row in rows if row.get("user") in self._users}

    def _theirs_among(self, examples: Iterable[str]) -> set[str]:
        words = {example: example.strip("…").encode() for example in examples if example}
        found = found_in(self._their_texts, words.values())
        return {example for example in words if words[example] in found or self._is_named_in(example)}

    def _is_named_in(self, example: str) -> bool:
        """A name may be glued to other words, as in 张三的照片."""
        return any(
            text[start : start + length] in self._names
            for text in {example, readable(example)}
            for length in self._name_lengths
            for start in range(len(text) - length + 1)
        )

    def _without_names(self, text: str) -> str:
        return masked(text, self._names.__contains__)

    def _drop_rows(self, part: str, rows: Collection[int]) -> int:
        if rows:
            self._list_runs_without(part, rows)
            copy_rows(part, self._scratch, (number not in rows for number in itertools.count()))
            self._move_in(part)
        return len(rows)

    def _list_runs_without(self, part: str, rows: Collection[int]) -> None:
        ledger, name = self._manifest.ledger, part[len(self._folder) + 1 :]
        if ledger and name in ledger.parts:
            old = runs_of(part, ledger.parts[name])
            files = (file for number, file in enumerate(files_of_rows(old)) if number not in rows)
            new = [(file, sum(1 for _ in own)) for file, own in itertools.groupby(files)]
            self._change_manifest(ledger=replace(ledger, parts=ledger.parts | {name: [old, new]}))

    def _forget_in_rejects(self, part: str, forgotten: ForgottenUsers) -> int:
        """Drops their rejects. Those of others stay, but lose the names in their paths."""
        theirs: list[bool] = []
        sources: set[str] = set()
        rows = rows_in(part, [])
        while some := list(itertools.islice(rows, _REJECTS_AT_ONCE)):
            theirs += forgotten.own_rejects(some)
            sources.update(row["source"] for row in some)
        dropped = self._drop_rows(part, set(np.flatnonzero(theirs).tolist()))
        if self._naming_them(sources):
            copy_with_sources(part, self._scratch, self._without_names)
            self._move_in(part)
        return dropped

    def _replace(self, name: str, data: bytes) -> None:
        path = f"{self._folder}/{name}"
        if data != storage.read_bytes(path):
            storage.write_bytes(self._scratch, data)
            self._move_in(path)

    def _move_in(self, path: str) -> None:
        folder, _, name = path.rpartition("/")
        if not storage.is_remote(path):
            shutil.copymode(path, self._scratch)
        storage.file_system(path).delete([f"{folder}/.{name}.crc"])  # That is Hadoop's checksum of the old file.
        storage.file_system(path).move([self._scratch], [path])

    def _change_manifest(self, **changes: Any) -> None:
        self._manifest = replace(self._manifest, **changes)
        self._replace(MANIFEST, self._manifest.to_bytes())

    def _are_theirs(self, table: pa.RecordBatch) -> pa.Array:
        return pc.is_in(table["user"], pa.array(self._users, pa.string()))

    def _forget_in_state(self) -> None:
        for part in self._result.state.parts:
            counts = part.counts()
            is_theirs = self._are_theirs(counts)
            if not is_theirs.true_count:
                continue
            reach = self._manifest.reach
            if "last_seen" in counts.schema.names:
                reach = latest(reach, pc.max(counts["last_seen"].cast(pa.int64())).as_py())
            if self._manifest.ledger:  # An incremental result's totals come from its counts, and stay as they were.
                data = parquet_bytes(with_columns(counts, user=pc.if_else(is_theirs, None, counts["user"])))
            else:
                data = parquet_bytes(counts.filter(pc.invert(is_theirs)))
            name, checksums = part.path[len(self._folder) + 1 :], self._manifest.checksums
            both = {name: [*part.checksums, zlib.crc32(data)]} if part.checksums else {}
            self._change_manifest(checksums=checksums | both, reach=reach)
            self._replace(name, data)
            self._change_manifest(checksums=checksums | {name: listed[-1:] for name, listed in both.items()})

    def _forget_in_ledger(self) -> None:
        for file in storage.file_system(self._folder).walk(f"{self._folder}/{LEDGER}", hidden=False):
            table = StatePart(file.path, []).counts()
            names = table.schema.names
            is_theirs = mask_of(self._are_theirs(table)) if "user" in names else np.zeros(len(table), bool)
            if "text" in names or "match" in names:
                columns = [table[name].cast(pa.string()) for name in ("text", *EXCERPT) if name in names]
                texts = pc.binary_join_element_wise(*columns, "")
                distinct = texts.unique().to_pylist()
                # The sample knows its users, so only the examples need comparing with their tagged rows.
                theirs = self._theirs_among(distinct) if "match" in names else self._naming_them(distinct)
                is_theirs = is_theirs | mask_of(pc.is_in(texts, pa.array(theirs, pa.string())))
            if is_theirs.any():
                self._replace(file.path[len(self._folder) + 1 :], parquet_bytes(table.filter(~is_theirs)))

    def _naming_them(self, texts: Iterable[str]) -> set[str]:
        return {text for text in texts if self._without_names(text) != text}

    def _forget_in_changes(self) -> None:
        if self._result.has(CHANGES_FILE):
            text = io.StringIO(self._result.read(CHANGES_FILE).decode(), newline="")
            _, *rows = ([unguarded(cell) for cell in row] for row in csv.reader(text, delimiter="\t"))
            kept = [dict(zip(CHANGES.names, row, strict=True)) for row in rows if row[0] not in self._users]
            stream = io.BytesIO()
            write_table(stream, "tsv", CHANGES, [pa.RecordBatch.from_pylist(kept, CHANGES)])
            self._replace(CHANGES_FILE, stream.getvalue())

    def _forget_in_tables(self) -> None:
        for name, without in ((SUGGESTIONS, self._suggestion_lines), (KEYWORD_HITS, self._hit_lines)):
            if storage.exists(f"{self._folder}/{name}"):
                header, *lines = storage.read_bytes(f"{self._folder}/{name}").decode().split("\n")
                kept = without(header.split("\t"), list(filter(None, lines)))
                self._replace(name, "\n".join([header, *kept, ""]).encode())

    def _suggestion_lines(self, columns: list[str], lines: list[str]) -> list[str]:
        rows = [dict(zip(columns, line.split("\t"), strict=False)) for line in lines]
        return ["\t".join(row.values()) for row in self._suggestions_without(rows)]

    def _hit_lines(self, columns: list[str], lines: list[str]) -> list[str]:
        column = columns.index("example")
        cells = pc.list_element(pc.split_pattern(pa.array(lines, pa.large_string()), "\t"), column)
        rows = np.flatnonzero(mask_of(pc.not_equal(cells, "")))
        examples = list(map(unguarded, cells.take(rows).to_pylist()))
        theirs = self._theirs_among(examples)
        for row, example in zip(rows.tolist(), examples, strict=True):
            if example in theirs:
                line = lines[row].split("\t")
                line[column] = ""
                lines[row] = "\t".join(line)
        return lines

    def _suggestions_without(self, rows: list[Row]) -> list[Row]:
        """Drops the suggestions that name one of the users, and the examples of all the others.

        The examples are untagged names, whose users the result does not know.
        """
        kept = []
        for row in rows:
            text = "\t".join(str(value) for name, value in row.items() if name in ("keyword", "evidence", "shared_cue"))
            if self._without_names(text) == text:
                kept.append(row | {"example": ""})
        return kept

    def _forget_in_report(self, is_changed: bool) -> None:
        result = Result.open(self._folder)  # Its state has changed.
        summary, statistics = result.summary, result.statistics
        profiles = self._count_again(result)
        if statistics["suggestions"]:
            statistics["suggestions"] = self._suggestions_without(statistics["suggestions"])
        statistics |= {"suggestion_examples": {}, "suggestion_marks": {}}
        self._drop_examples(statistics["top_titles"])
        notes = list(map(self._without_names, summary["notes"]))
        if is_changed:
            notes.append(_NOTE)
        summary |= {"profiles": profiles, "notes": list(dict.fromkeys(notes))}
        self._replace(STATISTICS, json_bytes(statistics))
        self._replace(SUMMARY, json_bytes(summary))
        if storage.exists(f"{self._folder}/{REPORT}"):
            self._replace(REPORT, render(summary, statistics, result.listings()))

    def _count_again(self, result: Result) -> int:
        """Renews the figures that come from the state, and gives the number of profiles. Those of the input stay."""
        statistics = result.statistics
        days, figures, users = UserDays(), Figures(), UserFigures()
        for counts in result.counted() if statistics["counted"] else ():
            days.add(UserDays(counts))
            figures.add(Figures(counts))
        scope = Scope.of(days.days.total(), result.window)
        for counts in result.counted():
            users.add(UserFigures.of(Tastes.of(counts, result.rule), counts, scope.trend))
        statistics |= {name: users.by_category(name) for name in ("users", "labels")}
        if statistics["counted"]:
            index = KeywordIndex(result.keywords())
            statistics["counted"] = counted_statistics(figures, users, scope, result.state.manifest, index)
        if result.has(TITLE_HITS):
            titles = figures.titles.total()
            if not statistics["counted"]:
                titles = pa.RecordBatch.from_pylist(result.titles(), titles.schema)
            self._replace(TITLE_HITS, tsv_bytes(title_hits(titles, users)))
        return users.profiles

    def _drop_examples(self, titles: list[dict[str, Any]]) -> None:
        holders = [holder for title in titles for holder in (title, *title.get("keywords", []))]
        theirs = self._theirs_among("".join(example.values()) for holder in holders for example in holder["examples"])
        for holder in holders:
            holder["examples"] = [example for example in holder["examples"] if "".join(example.values()) not in theirs]
