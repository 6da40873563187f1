"""`keywords`, `explain` and `evaluate`: the commands that work on a keyword table."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline import sample
from beam_pipeline.cli.output import print_notes, print_table, printable
from beam_pipeline.cli.parser import Call
from beam_pipeline.cli.settings import as_wrong_call, keyword_source
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.analysis.registry import build_analyzer
from beam_pipeline.transforms.core import notices
from beam_pipeline.transforms.core.settings import from_values
from beam_pipeline.transforms.errors import PipelineError, with_flags
from beam_pipeline.transforms.keywords.changes import Changes, additions, doubled_by, replacements
from beam_pipeline.transforms.keywords.database import import_into_collection, remove_keywords
from beam_pipeline.transforms.keywords.editing import import_into_file
from beam_pipeline.transforms.keywords.files import table_bytes
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.keywords.table import KeywordRows
from beam_pipeline.transforms.records.model import Reject
from beam_pipeline.transforms.records.read import checked_columns, read_item
from beam_pipeline.transforms.records.spec import InputSpec, absolute_paths, encoding_name
from beam_pipeline.transforms.records.work import Piece, WorkItem
from beam_pipeline.transforms.storage.listing import list_files
from beam_pipeline.transforms.storage.mongo import MongoCollection, is_mongo_uri
from beam_pipeline.transforms.storage.replacing import replacing
from beam_pipeline.transforms.tagging.explain import explain
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.matcher import Matcher
from beam_pipeline.transforms.tagging.review import review
from beam_pipeline.transforms.tagging.scores import Scores
from beam_pipeline.transforms.tagging.tagger import matches_by_row

_MISFIRES_SHOWN = 15
_EXAMPLE_LENGTH = 100


def _places(call: Call, *flags: str) -> list[str | None]:
    """The operands stand in for the flags that were not given, in order."""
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
    source = replace(source, options=source.options._replace(accept_guesses=call.flags.accept_guesses))
    table = source.snapshot(needs_keywords=False)
    doubled: list[str] = []

    def add(rows: pa.Table, stored: KeywordRows) -> Changes:
        changes = additions(rows, stored)
        doubled.extend(doubled_by(changes, stored))
        return changes

    how = (replacements if call.flags.replace else add, source.category_names, source.options.list_separator)
    if isinstance(target, MongoCollection):
        counts, notes = import_into_collection(table, target, *how), list[str]()
    else:
        counts, notes = import_into_file(table, target, source.encoding, *how)
    added, updated, unchanged = counts
    print(f"Added {added:,} and updated {updated:,} keyword(s) in {target}; {unchanged:,} were there already.")
    if doubled:
        notes.append(
            f"{len(doubled):,} keyword(s), such as {doubled[0]}, had another category or none, and now have both rows. "
            "To correct them, import the file again with --replace."
        )
    print_notes([*table.notes, *notes])


def remove_from_table(call: Call) -> None:
    usage = "Give a file and a database: keywords remove FILE mongodb://host/database."
    source, target = _file_and_table(call, usage)
    if not isinstance(target, MongoCollection):
        raise FlagError(usage)
    rows = replace(source, options=source.options._replace(needs_categories=False)).rows()
    keywords = pc.unique(rows.column("keyword"))
    keywords = keywords.filter(pc.not_equal(keywords, ""))
    if not len(keywords):
        raise PipelineError(f"{source.place} names no keyword. Write one on each line.")
    removed = remove_keywords(keywords, target, source.options.list_separator)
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
        with replacing(output) as stream:
            stream.write(table_bytes(table, output))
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


def explain_text(call: Call) -> None:
    flags = call.flags
    text = " ".join(flags.text)
    with as_wrong_call():
        analyzer = build_analyzer(flags.analyzer)
        encoding = encoding_name(flags.encoding)
    table = keyword_source(flags, flags.keywords or str(sample.KEYWORDS)).snapshot()
    print_notes(table.notes)
    folded, tokens, matches, losses = explain(text, table, analyzer, flags.match, encoding)
    lines = [] if flags.keywords else ["No --keywords: using the sample's."]
    lines += [f"Text     {text}", f"Folded   {folded}", f"Tokens   {' | '.join(tokens)}"]
    for keyword, title, category, start, end in matches:
        alias = f", a name of {title}" if title != keyword else ""
        lines.append(f"Match    {keyword} ({category}){alias}, at {start}-{end}: {text[start:end]}")
    if not matches:
        lines.append("No match" if losses else "No match: no keyword of the table is in the folded text.")
    for keyword, category, start, end, refusals in losses:
        lines.append(f"Lost     {keyword} ({category}), at {start}-{end}")
        lines += [f"         step {step}: {cause}. {with_flags(advice)}" for step, cause, advice in refusals]
    print("\n".join(map(printable, lines)))


def evaluate(call: Call) -> None:
    flags = call.flags
    with as_wrong_call():
        analyzer = build_analyzer(flags.analyzer)
        # The label travels as the record's id, which every format reads as text, and which may be empty.
        spec = from_values(InputSpec, vars(flags), inputs=absolute_paths(flags.input), id_field=flags.label_field)
    index = KeywordIndex(keyword_source(flags, flags.keywords).snapshot())
    print_notes(index.table.notes)
    matcher = Matcher(index, analyzer, flags.match, spec.encoding)
    scores = Scores()
    for batch in _batches(spec):
        matches = matches_by_row(matcher, batch["text"])
        for row, (text, label) in enumerate(zip(batch["text"].to_pylist(), batch["id"].to_pylist(), strict=True)):
            scores.add(text or "", label, matches.get(row, []))
    if not scores.records:
        raise PipelineError("The sample has no record that can be read. Check --input and its fields.")
    unknown = sorted(scores.missed.keys() - set(index.category_names.to_pylist()))
    if unknown:
        notices.tell(f"Note: the table lacks {len(unknown):,} of the sample's categories, such as {unknown[0]!r}.")
    print(f"Compared {scores.records:,} record(s), with --match {flags.match}.")
    _print_scores(scores)


def _batches(spec: InputSpec) -> Iterator[pa.RecordBatch]:
    files = list_files(spec.inputs, notices.tell)
    item = WorkItem(0, [Piece(file) for file in files], columns=checked_columns(files, spec))
    rejected = 0
    reason = ""
    for found in read_item(item, spec):
        if isinstance(found, Reject):
            rejected += 1
            reason = reason or found.reason
        elif isinstance(found, pa.RecordBatch):
            yield found
    if rejected:
        notices.tell(f"Note: {rejected:,} row(s) cannot be read, and are left out. The first: {reason}.")


def _print_scores(scores: Scores) -> None:
    counters = scores.right, scores.wrong, scores.missed
    categories = sorted(set().union(*counters))
    rows = [_figures(name, *(counter[name] for counter in counters)) for name in categories]
    rows.append(_figures("All", *(counter.total() for counter in counters)))
    print_table(["Category", "Precision", "Recall", "Right", "Wrong", "Missed"], rows)
    misfires = [
        (*pair, scores.misfire_examples[pair][-_EXAMPLE_LENGTH:], records)
        for pair, records in scores.misfires.most_common(_MISFIRES_SHOWN)
    ]
    print_table(["Keyword that misfires", "Category", "Example", "Records"], misfires, names=3)
    misses = [(name, text[-_EXAMPLE_LENGTH:]) for name in categories for text in scores.miss_examples[name]]
    print_table(["Missed", "Example"], misses, names=2)


def _figures(name: str, right: int, wrong: int, missed: int) -> list[str | int]:
    shares = [f"{right / whole:.1%}" if whole else "-" for whole in (right + wrong, right + missed)]
    return [name, *shares, right, wrong, missed]
