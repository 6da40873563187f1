"""Taking users out of a finished result, in place.

Every file is replaced in one step, and the tagged rows go last, because they show which examples were theirs. So after
an interruption the result still opens, and a second run finishes the work.
"""

import base64
import contextlib
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.arrays import mask_of
from beam_pipeline.transforms.core.queries import decoded
from beam_pipeline.transforms.core.spreadsheet import ROWS_AT_ONCE, tsv_bytes, unguarded
from beam_pipeline.transforms.core.substrings import found_in
from beam_pipeline.transforms.history.state import MANIFEST
from beam_pipeline.transforms.outputs.folder import (
    KEYWORD_HITS,
    REPORT,
    STATISTICS,
    SUGGESTIONS,
    SUMMARY,
    TITLE_HITS,
    json_bytes,
)
from beam_pipeline.transforms.outputs.formats import OutputFormat
from beam_pipeline.transforms.profiles.figures import Figures, UserDays, UserFigures
from beam_pipeline.transforms.profiles.profile import Tastes
from beam_pipeline.transforms.profiles.scope import Scope, latest
from beam_pipeline.transforms.results.report.page import render
from beam_pipeline.transforms.results.report.text import readable
from beam_pipeline.transforms.results.result import Result
from beam_pipeline.transforms.results.statistics import counted_statistics, on_one_line, title_hits
from beam_pipeline.transforms.storage.parts import Row, parquet_batches, parquet_file, parts_of, rows_in, stored_rows
from beam_pipeline.transforms.tagging.index import KeywordIndex

_NOTE = "Some users have been forgotten. The totals of records still include theirs."
_LOG_ENCODINGS = ("utf-8", "gb18030", "cp950")


@dataclass
class Forgotten:
    profiles: int = 0
    tagged: int = 0
    rejects: int = 0


class Forgetter:
    def __init__(self, result: Result, names: Iterable[str], stored_as: Iterable[str]) -> None:
        """`stored_as` are the users as the result has them, which under `hash_users` is not their names."""
        self._result = result
        self._folder = folder = result.folder
        self._users = set(stored_as)
        self._scratch = f"{folder}/_staging/forgetting"
        self._names = {*names, *self._users, *map(quote, names)}
        self._name = re.compile("|".join(map(re.escape, sorted(self._names, key=len, reverse=True))))
        encoded_names = set()
        for name in self._names:
            for encoding in _LOG_ENCODINGS:
                with contextlib.suppress(UnicodeError):
                    encoded_names.add(re.escape(name.encode(encoding)))
        self._name_bytes = re.compile(b"|".join(encoded_names))
        self._their_texts = b""

    def forget(self) -> Forgotten:
        system = storage.file_system(self._folder)
        system.delete_folder(f"{self._folder}/_staging")  # A run that was cut short may have left rows there.
        theirs = {part: self._rows_of(part, ["user", "text"]) for part in parts_of(self._folder, "tagged")}
        texts = pa.array({row["text"] for rows in theirs.values() for row in rows}, pa.large_string())
        self._their_texts = "\0".join({*texts.to_pylist(), *on_one_line(texts).to_pylist()}).encode()
        done = Forgotten(tagged=sum(map(len, theirs.values())))
        self._forget_in_state()
        done.profiles = self._drop_rows("profiles", ["user"], self._is_theirs)
        done.rejects = self._drop_rows("rejects", [], self._holds_name)
        self._forget_in_tables()
        self._forget_in_report(done != Forgotten())
        for part, rows in theirs.items():
            if rows:
                self._rewrite(part, ["user"], self._is_theirs)
        system.delete_folder(f"{self._folder}/_staging")
        return done

    def _is_theirs(self, row: Row) -> bool:
        return row.get("user") in self._users

    def _holds_name(self, reject: Row) -> bool:
        return bool(self._name_bytes.search(base64.b64decode(reject.get("bytes_base64", ""))))

    def _theirs_among(self, examples: Iterable[str]) -> set[str]:
        words = {example: example.strip("…").encode() for example in examples if example}
        found = found_in(self._their_texts, words.values())
        return {example for example in words if words[example] in found or self._is_named_in(example)}

    def _is_named_in(self, example: str) -> bool:
        return bool(self._name.search(example) or self._name.search(readable(example)))

    def _rows_of(self, part: str, columns: list[str]) -> list[Row]:
        return [{name: row[name] for name in columns} for row in rows_in(part, columns) if self._is_theirs(row)]

    def _drop_rows(self, dataset: str, columns: list[str], is_unwanted: Callable[[Row], bool]) -> int:
        counts = {part: sum(map(is_unwanted, rows_in(part, columns))) for part in parts_of(self._folder, dataset)}
        for part, count in counts.items():
            if count:
                self._rewrite(part, columns, is_unwanted)
        return sum(counts.values())

    def _rewrite(self, part: str, columns: list[str], is_unwanted: Callable[[Row], bool]) -> None:
        copy_without(part, self._scratch, columns, is_unwanted)
        self._move_in(part)

    def _replace(self, name: str, data: bytes) -> None:
        path = f"{self._folder}/{name}"
        if data != storage.read_bytes(path):
            storage.write_bytes(self._scratch, data)
            self._move_in(path)

    def _move_in(self, path: str) -> None:
        folder, _, name = path.rpartition("/")
        storage.file_system(path).delete([f"{folder}/.{name}.crc"])  # That is Hadoop's checksum of the old file.
        storage.file_system(path).move([self._scratch], [path])

    def _forget_in_state(self) -> None:
        state = self._result.state
        inputs = [counted._replace(path=self._without_names(counted.path)) for counted in state.manifest.inputs]
        manifest = replace(state.manifest, inputs=inputs)
        users = pa.array(self._users, pa.string())
        for part in state.parts:
            counts = part.counts()
            is_theirs = pc.is_in(counts["user"], users)
            if not pc.any(is_theirs).as_py():
                continue
            if "last_seen" in counts.schema.names:
                newest = pc.max(counts["last_seen"].cast(pa.int64())).as_py()
                manifest = replace(manifest, reach=latest(manifest.reach, newest))
            name = part.path[len(self._folder) + 1 :]
            data = _plain_parquet(counts.filter(pc.invert(is_theirs)))
            if part.checksums:
                both = replace(manifest, checksums=manifest.checksums | {name: [*part.checksums, zlib.crc32(data)]})
                self._replace(MANIFEST, both.to_bytes())
                manifest = replace(manifest, checksums=manifest.checksums | {name: [zlib.crc32(data)]})
            self._replace(name, data)
        self._replace(MANIFEST, manifest.to_bytes())

    def _without_names(self, text: str) -> str:
        return re.sub(rf"(?<![^\W_])(?:{self._name.pattern})(?![^\W_])", "…", text)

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
            text = "\t".join(str(value) for name, value in row.items() if name in ("keyword", "evidence"))
            if self._without_names(text) == text:
                kept.append(row | {"example": ""})
        return kept

    def _forget_in_report(self, is_changed: bool) -> None:
        result = Result.open(self._folder)  # Its state has changed.
        summary, statistics = result.summary, result.statistics
        profiles = self._count_again(result)
        if statistics["suggestions"]:
            statistics["suggestions"] = self._suggestions_without(statistics["suggestions"])
        statistics["suggestion_examples"] = {}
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
        trend = Scope.of(days.days.total(), None).trend
        for counts in result.counted():
            users.add(UserFigures.of(Tastes.of(counts, result.rule), counts, trend))
        statistics |= {name: users.by_category(name) for name in ("users", "labels")}
        if statistics["counted"]:
            index = KeywordIndex(result.keywords())
            statistics["counted"] = counted_statistics(figures, users, trend, result.state.manifest, index)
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


def _plain_parquet(counts: pa.RecordBatch) -> bytes:
    """Writes the table with plain strings. A dictionary would be written whole, with names that no row uses."""
    sink = pa.BufferOutputStream()
    writer = OutputFormat("parquet").writer(sink, decoded(counts[:0]).schema)
    for start in range(0, len(counts), ROWS_AT_ONCE):
        writer.write(decoded(counts.slice(start, ROWS_AT_ONCE)))
    writer.finish()
    return bytes(sink.getvalue())


def copy_without(path: str, target: str, columns: list[str], is_unwanted: Callable[[Row], bool]) -> None:
    """Copies a part without some rows, which are judged by those columns. The other rows keep their bytes."""
    with storage.open_file(path) as stream, storage.create_file(target) as copy:
        if not path.endswith(".parquet"):
            for pieces, row in stored_rows(stream, path):
                if not row or not is_unwanted(row):
                    copy.writelines(pieces)
            return
        schema = parquet_file(stream).schema_arrow
        writer = OutputFormat("parquet").writer(copy, schema)
        for batch in parquet_batches(stream, schema.names):
            rows = batch.select([name for name in columns if name in schema.names]).to_pylist()
            writer.write(batch.filter(pa.array([not is_unwanted(row) for row in rows], pa.bool_())))
        writer.finish()
