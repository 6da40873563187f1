"""`keywords import`, `remove`, `export` and `check`."""

import sys
from collections import Counter
from dataclasses import replace

import pyarrow.compute as pc

from beam_pipeline.cli.beam_flags import apply_beam_flags
from beam_pipeline.cli.output import print_notes, printable
from beam_pipeline.cli.parser import Call
from beam_pipeline.cli.settings import keyword_source
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.changes import additions, replacements
from beam_pipeline.transforms.keywords.database import import_into_collection, remove_keywords
from beam_pipeline.transforms.keywords.editing import import_into_file
from beam_pipeline.transforms.keywords.files import table_bytes
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.storage.mongo import MongoCollection, is_mongo_uri
from beam_pipeline.transforms.tagging.review import review


def _places(call: Call, *flags: str) -> list[str | None]:
    """The operands stand in for the flags that were not given, in order."""
    apply_beam_flags(call)
    operands = iter(call.flags.places)
    places = [getattr(call.flags, flag) or next(operands, None) for flag in flags]
    if next(operands, None):
        raise FlagError("There are too many operands. See --help.")
    return places


def _file_and_table(call: Call, usage: str) -> tuple[KeywordSource, str | MongoCollection]:
    file, table = sorted((place or "" for place in _places(call, "input", "keywords")), key=is_mongo_uri)
    if not file or not table or is_mongo_uri(file):
        raise FlagError(usage)
    return keyword_source(call.flags, file), keyword_source(call.flags, table).place


def import_table(call: Call) -> None:
    usage = "Give a file and a table: keywords import FILE TABLE_FILE, or FILE mongodb://host/database."
    source, target = _file_and_table(call, usage)
    source = replace(source, reading=source.reading._replace(accept_guesses=call.flags.accept_guesses))
    table = source.snapshot(needs_keywords=False)
    how = (replacements if call.flags.replace else additions, source.category_names, source.reading.list_separator)
    if isinstance(target, MongoCollection):
        counts, notes = import_into_collection(table, target, *how), list[str]()
    else:
        counts, notes = import_into_file(table, target, source.encoding, *how)
    added, updated, unchanged = counts
    print(f"Added {added:,} and updated {updated:,} keyword(s) in {target}; {unchanged:,} were there already.")
    print_notes([*table.notes, *notes])


def remove_from_table(call: Call) -> None:
    usage = "Give a file and a database: keywords remove FILE mongodb://host/database."
    source, target = _file_and_table(call, usage)
    if not isinstance(target, MongoCollection):
        raise FlagError(usage)
    rows = replace(source, reading=source.reading._replace(needs_categories=False)).rows()
    keywords = pc.unique(rows.column("keyword"))
    keywords = keywords.filter(pc.not_equal(keywords, ""))
    if not len(keywords):
        raise PipelineError(f"{source.place} names no keyword. Write one on each line.")
    removed = remove_keywords(keywords, target, source.reading.list_separator)
    print(f"Removed {removed:,} keyword(s) from {target}; {len(keywords) - removed:,} were not there.")
    print_notes(replace(rows.notes, unused_columns=()).sentences())


def export_table(call: Call) -> None:
    source, output = _places(call, "keywords", "output")
    if not source:
        raise FlagError("Give the table: keywords export mongodb://host/database FILE.")
    if output:
        output = storage.absolute(output)
        if storage.exists(output) and not call.flags.overwrite:
            raise PipelineError(f"{output} exists. Give --overwrite to replace it.")
    table = keyword_source(call.flags, source).snapshot(needs_keywords=False)
    if output:
        storage.write_bytes(output, table_bytes(table, output))
        print(f"Wrote {len(table) + len(table.ignored_rows):,} keyword(s) to {output}")
    else:
        sys.stdout.buffer.write(table_bytes(table))
    print_notes(table.notes)


def check_table(call: Call) -> None:
    (place,) = _places(call, "keywords")
    if not place:
        raise FlagError("Give the table: keywords check FILE, or mongodb://host/database.")
    source = keyword_source(call.flags, place)
    rows = source.rows()
    if not rows:
        raise PipelineError(f"The keyword table {source.place} is empty.")
    findings = review(rows, source.category_names)
    for kind, row, problem, advice in findings:
        line = f"{row.place}: {row.keyword.keyword}: {kind}. {problem} {advice}"
        print(printable(line.replace(f"{source.place}, ", "")))
    counts = ", ".join(f"{count:,} {kind}" for kind, count in Counter(finding.kind for finding in findings).items())
    print(f"Checked {len(rows):,} row(s): {counts or 'nothing to mend'}.")
    print_notes(rows.notes.sentences())
