"""`keywords import`, `remove`, `export` and `check`."""

import sys
from collections import Counter
from dataclasses import replace

from beam_pipeline.cli.beam_flags import apply_beam_flags
from beam_pipeline.cli.output import printable
from beam_pipeline.cli.parser import Call
from beam_pipeline.cli.settings import keyword_source
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.database import import_keywords, remove_keywords, replace_keywords
from beam_pipeline.transforms.keywords.files import table_bytes
from beam_pipeline.transforms.keywords.layouts import Reading
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.keywords.table import KeywordTable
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


def _print_notes(table: KeywordTable) -> None:
    for note in table.notes:
        print(f"Note: {printable(note)}", file=sys.stderr)


def _file_and_database(call: Call, command: str, reading: Reading) -> tuple[KeywordSource, MongoCollection]:
    file, uri = sorted((place or "" for place in _places(call, "input", "keywords")), key=is_mongo_uri)
    target = keyword_source(call.flags, uri).place if file and uri else None
    if not isinstance(target, MongoCollection) or is_mongo_uri(file):
        raise FlagError(f"Give a file and a database: keywords {command} FILE mongodb://host/database.")
    return replace(keyword_source(call.flags, file), reading=reading), target


def import_table(call: Call) -> None:
    source, target = _file_and_database(call, "import", Reading(accept_guesses=call.flags.accept_guesses))
    table = source.snapshot(needs_keywords=False)
    store = replace_keywords if call.flags.replace else import_keywords
    added, updated, unchanged = store(table, target, source.category_names)
    print(f"Added {added:,} and updated {updated:,} keyword(s) in {target}; {unchanged:,} were there already.")
    _print_notes(table)


def remove_from_table(call: Call) -> None:
    source, target = _file_and_database(call, "remove", Reading(needs_categories=False))
    keywords = set(source.rows().column("keyword").to_pylist()) - {""}
    if not keywords:
        raise PipelineError(f"{source.place} names no keyword. Write one on each line.")
    removed = remove_keywords(keywords, target)
    print(f"Removed {removed:,} keyword(s) from {target}; {len(keywords) - removed:,} were not there.")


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
    _print_notes(table)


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
