"""TagRecords and TagTokens."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.typehints.schemas import named_fields_from_element_type

from beam_pipeline.transforms.analysis.registry import build_analyzer, resolve_analyzer
from beam_pipeline.transforms.core.arrays import lists_of, value_counts
from beam_pipeline.transforms.core.ptransforms import count, type_in_kind
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.ptransforms import (
    Keywords,
    KeywordsFn,
    ReadKeywords,
    as_side_input,
    as_table,
    checked,
)
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.records.model import TAG_COLUMNS, Record, column_of, fields_of, record_fields, text_array
from beam_pipeline.transforms.tagging.characters import TOKEN_JOINER
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.matcher import Matcher, check_match_mode
from beam_pipeline.transforms.tagging.tagger import (
    Match,
    TaggedRecord,
    matches_by_row,
    tag_batch,
    tagged_only,
    tagged_rows,
)


class TagRecords(beam.PTransform):
    """Turns `Record`s, texts or `(id, text)` pairs into `TaggedRecord`s. A batch gains `tags` and `matches`.

    Args:
        keywords: A PCollection, which may have windows or a trigger; a list; a path or a MongoDB address; or a
            `ReadKeywords`, for a source that needs its other settings.
        match: `names`, `prose` or `titles`.
        analyzer: The analyzer that says where Chinese words end.
        keep_untagged: Records with no tag go through too, as `BuildProfiles` counts them.
        text_field: The column to tag, in dicts, named tuples, `beam.Row`s or batches of your own. Each comes back with
            all its columns, and with `tags` and `matches`. A named tuple comes back as a `beam.Row`.
        refresh: Read the source again after this many seconds. If that fails, the last table stays in use.
    """

    def __init__(
        self,
        keywords: Keywords,
        *,
        match: str = "names",
        analyzer: str = "jieba",
        keep_untagged: bool = True,
        text_field: str | None = None,
        refresh: float | None = None,
    ) -> None:
        super().__init__()
        resolve_analyzer(analyzer)
        self._keywords, self._text_field, self._refresh = checked(keywords), text_field, refresh
        source = None if refresh is None else _source_to_refresh(self._keywords, refresh)
        kind = _TagRecordsFn if text_field is None else _TagRowsFn
        self._fn = kind(analyzer, check_match_mode(match), keep_untagged, text_field or "text", source, refresh or 0)

    def expand(self, records: beam.PCollection) -> beam.PCollection:
        single_type = TaggedRecord if self._text_field is None else _with_tag_fields(records.element_type)
        lexicon = None if self._refresh else as_side_input(lexicon_of(self._keywords, records.pipeline), records)
        return self._fn.applied_to(records, type_in_kind(records, single_type), lexicon)


class TagTokens(beam.PTransform):
    """Turns `(id, tokens)` into `TaggedRecord`s, and batches likewise. A keyword matches a run of whole tokens.

    The record's text is the tokens joined by spaces, and the spans of its matches are in that text.
    """

    def __init__(self, keywords: Keywords, *, keep_untagged: bool = True) -> None:
        super().__init__()
        self._keywords = checked(keywords)
        self._fn = _TagTokensFn(None, "prose", keep_untagged, "text")

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        lexicon = as_side_input(lexicon_of(self._keywords, documents.pipeline), documents)
        return self._fn.applied_to(documents, type_in_kind(documents, TaggedRecord), lexicon)


def lexicon_of(keywords: Any, pipeline: beam.Pipeline) -> beam.PCollection:
    """The lexicon is built once for a collection of keywords, however many transforms use it."""
    table = as_table(keywords, pipeline)
    if not hasattr(table, "lexicon"):
        table.lexicon = table | "Build lexicon" >> beam.Map(lambda table: KeywordIndex(table))
    return table.lexicon


def _source_to_refresh(keywords: Any, seconds: float) -> Any:
    if not isinstance(keywords, ReadKeywords) or not isinstance(seconds, int | float) or not seconds > 0:
        raise PipelineError("`refresh` is a number of seconds above 0, and needs a path or a MongoDB address to read.")
    if not isinstance(keywords.source, KeywordSource):
        raise PipelineError(
            "`refresh` cannot read a list again, nor an address that holds its password, which the job would store. "
            "Give ReadKeywords('mongodb://user@host/database', password='env:NAME') as the keywords."
        )
    return keywords.source


def _with_tag_fields(row_type: Any) -> Any:
    try:
        fields = [field for field in named_fields_from_element_type(row_type) if field[0] not in TAG_COLUMNS]
    except (TypeError, ValueError):  # dicts, and rows whose fields Beam does not know
        return Any
    return RowTypeConstraint.from_fields([*fields, ("tags", Sequence[str]), ("matches", Sequence[Match])])


class _TagRecordsFn(KeywordsFn):
    def __init__(self, analyzer: str | None, match: str, keep_untagged: bool, text_field: str, *source: Any) -> None:
        super().__init__(*source)
        self._analyzer, self._match, self._keep_untagged, self._text_field = analyzer, match, keep_untagged, text_field

    def _new_analyzer(self) -> Any:
        return build_analyzer(self._analyzer) if self._analyzer else None

    def setup(self) -> None:
        super().setup()
        self._unused = [self._new_analyzer()]

    def build(self, table: Any) -> Matcher:
        """Side inputs do not reach setup(), so the keywords join here. A later table needs an analyzer of its own."""
        analyzer = self._unused.pop() if self._unused else self._new_analyzer()
        return Matcher(table if isinstance(table, KeywordIndex) else KeywordIndex(table), analyzer, self._match)

    def on_batch(self, batch: pa.RecordBatch, side_input: Any) -> Iterator[pa.RecordBatch]:
        return self._tag_batch(batch, text_array(column_of(batch, self._text_field)), side_input)

    def _tag_batch(self, batch: pa.RecordBatch, texts: pa.Array, side_input: Any) -> Iterator[pa.RecordBatch]:
        batch = tag_batch(self.built_for(side_input), batch, texts)
        _count_tagged(len(tagged_rows(batch)), value_counts(batch["tags"].flatten()))
        yield batch if self._keep_untagged else tagged_only(batch)

    def prepare(self, element: Any) -> tuple[Any, int]:
        fields = record_fields(element)
        return fields, len(fields[0])

    def answer(self, held: Any, tags: list[str], matches: list[Match]) -> Any:
        return TaggedRecord(held[0], tags, matches, held[1], held[2], held[3])

    def on_singles(self, held: list[Any], places: list[Any], side_input: Any) -> Iterable[Any]:
        found = matches_by_row(self.built_for(side_input), [one[0] for one in held])
        tags = {row: sorted({match.category for match in matches}) for row, matches in found.items()}
        _count_tagged(len(tags), Counter(tag for some in tags.values() for tag in some))
        for row in range(len(held)) if self._keep_untagged else found:
            yield places[row].with_value(self.answer(held[row], tags.get(row, []), found.get(row, [])))


class _TagRowsFn(_TagRecordsFn):
    def prepare(self, element: Any) -> tuple[Any, int]:
        text = column_of(fields_of(element), self._text_field)
        return (text, element), len(text) if isinstance(text, str | bytes) else 0

    def answer(self, held: Any, tags: list[str], matches: list[Match]) -> Any:
        own = {name: value for name, value in fields_of(held[1]).items() if name not in TAG_COLUMNS}
        fields = own | {"tags": tags, "matches": matches}
        return fields if isinstance(held[1], Mapping) else beam.Row(**fields)


class _TagTokensFn(_TagRecordsFn):
    def on_batch(self, batch: pa.RecordBatch, side_input: Any) -> Iterator[pa.RecordBatch]:
        lists = column_of(batch, "tokens")
        tokens = pc.replace_substring(text_array(lists.flatten()), TOKEN_JOINER, " ")
        lists = lists_of(lists.value_lengths().fill_null(0).to_numpy(), tokens)
        batch = batch.drop_columns(["tokens"]).append_column("text", pc.binary_join(lists, " "))
        return self._tag_batch(batch, pc.binary_join(lists, TOKEN_JOINER), side_input)

    def prepare(self, element: Any) -> tuple[Any, int]:
        identifier, tokens = element
        if isinstance(tokens, str | bytes):
            raise PipelineError("TagTokens takes (id, list of tokens). For (id, text), use TagRecords.")
        texts = (token.decode(errors="replace") if isinstance(token, bytes) else token for token in tokens)
        record = Record(TOKEN_JOINER.join(text.replace(TOKEN_JOINER, " ") for text in texts), id=identifier)
        return record, len(record.text)

    def answer(self, held: Any, tags: list[str], matches: list[Match]) -> Any:
        return TaggedRecord(held.text.replace(TOKEN_JOINER, " "), tags, matches, id=held.id)


def _count_tagged(records: int, by_category: Mapping[str, int]) -> None:
    count("records_tagged", records)
    for category, amount in by_category.items():
        count(f"records_tagged/{category}", amount)
