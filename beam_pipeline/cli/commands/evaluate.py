"""`evaluate`."""

from collections.abc import Iterator

import pyarrow as pa

from beam_pipeline.cli.beam_flags import apply_beam_flags
from beam_pipeline.cli.output import print_notes
from beam_pipeline.cli.parser import Call
from beam_pipeline.cli.settings import as_wrong_call, keyword_source
from beam_pipeline.cli.tables import print_table
from beam_pipeline.jobs.tag.questions.scores import Scores
from beam_pipeline.transforms.analysis.registry import build_analyzer
from beam_pipeline.transforms.core import notices
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.model import Reject
from beam_pipeline.transforms.records.read import checked_columns, read_item
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.work import Piece, WorkItem
from beam_pipeline.transforms.storage.listing import list_files
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.matcher import Matcher
from beam_pipeline.transforms.tagging.tagger import matches_by_row

_READING = ("input_format", "text_field", "delimiter", "escape_char", "pattern", "encoding", "header")
_MISFIRES_SHOWN = 15
_EXAMPLE_LENGTH = 100


def evaluate(call: Call) -> None:
    apply_beam_flags(call)
    flags = call.flags
    with as_wrong_call():
        analyzer = build_analyzer(flags.analyzer)
        # The label travels as the record's id, which every format reads as text, and which may be empty.
        reading = {name: getattr(flags, name) for name in _READING}
        spec = InputSpec.of(flags.input, id_field=flags.label_field, **reading)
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
