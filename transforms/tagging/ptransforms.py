"""TagRecords and TagTokens."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.typehints.schemas import named_fields_from_element_type

from beam_pipeline.transforms.analysis.protocol import AnalyzerChoice
from beam_pipeline.transforms.analysis.registry import build_analyzer, resolve_analyzer
from beam_pipeline.transforms.core.arrays import lists_of, value_counts
from beam_pipeline.transforms.core.ptransforms import BatchingFn, Derived, LargeObjectCoder, count, type_in_kind
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.providers import KeywordProvider, Refreshed, StagedKeywords, ToolCache
from beam_pipeline.transforms.keywords.ptransforms import Keywords, as_side_input, as_tables, checked
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.records.model import TAG_COLUMNS, Record, column_of, fields_of, record_fields, text_array
from beam_pipeline.transforms.records.spec import encoding_name
from beam_pipeline.transforms.tagging.characters import TOKEN_JOINER
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.matcher import Matcher, check_match_mode
from beam_pipeline.transforms.tagging.tagger import (
    Match,
    TaggedRecord,
    matches_by_row,
    tag_job_batch,
    tagged_only,
    tagged_rows,
    with_tags,
)

beam.coders.registry.register_coder(KeywordIndex, LargeObjectCoder)
_indexes = Derived()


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
        encoding: The encoding, such as `gbk`, of the bytes in percent-escapes that are not UTF-8, and of a file of
            `keywords`.
    """

    def __init__(
        self,
        keywords: Keywords,
        *,
        match: str = "names",
        analyzer: AnalyzerChoice = "jieba",
        keep_untagged: bool = True,
        text_field: str | None = None,
        refresh: float | None = None,
        encoding: str = "utf-8",
    ) -> None:
        super().__init__()
        resolve_analyzer(analyzer)
        self._keywords = checked(keywords, encoding)
        self._settings = _Settings(
            analyzer, check_match_mode(match), keep_untagged, text_field or "text", encoding_name(encoding)
        )
        self._has_own_rows = text_field is not None
        self._refreshed = None if refresh is None else _refreshed(self._keywords, refresh)

    def expand(self, records: beam.PCollection) -> beam.PCollection:
        provider, side_input = (self._refreshed, None) if self._refreshed else _index_for(records, self._keywords)
        if self._has_own_rows:
            output_type = type_in_kind(records, _with_tag_fields(records.element_type))
            return _TagRowsFn(self._settings, provider).applied_to(records, output_type, side_input)
        return TagRecordsFn(self._settings, provider).applied_to(
            records, type_in_kind(records, TaggedRecord), side_input
        )


class TagTokens(beam.PTransform):
    """Turns `(id, tokens)` into `TaggedRecord`s, and batches likewise. A keyword matches a run of whole tokens.

    The record's text is the tokens joined by spaces, and the spans of its matches are in that text.
    """

    def __init__(self, keywords: Keywords, *, keep_untagged: bool = True) -> None:
        super().__init__()
        self._keywords = checked(keywords)
        self._settings = _Settings(None, "prose", keep_untagged)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        provider, side_input = _index_for(documents, self._keywords)
        output_type = type_in_kind(documents, TaggedRecord)
        return _TagTokensFn(self._settings, provider).applied_to(documents, output_type, side_input)


class BuildIndex(beam.PTransform):
    """Turns each `KeywordTable` into a `KeywordIndex`."""

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        return tables | beam.Map(_index_of).with_output_types(KeywordIndex)


class TagBatches(beam.PTransform):
    """Tags the batches of `ReadBatches`, whose context leads to the staged index. It has no side input of its own."""

    def __init__(self, match: str, analyzer: str, encoding: str) -> None:
        super().__init__()
        self._settings = _Settings(analyzer, match, encoding=encoding)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return _TagJobBatchesFn(self._settings, StagedKeywords()).applied_to(batches, pa.RecordBatch)


def _index_of(keywords: Any) -> Any:
    return keywords if isinstance(keywords, KeywordIndex) else KeywordIndex(keywords)


def _index_for(records: beam.PCollection, keywords: Any) -> tuple[KeywordProvider, Any]:
    """The index is built once for a collection of keywords, however many transforms use it."""
    tables = as_tables(keywords, records.pipeline)
    return as_side_input(_indexes.once(tables, lambda: tables | BuildIndex()), records)


def _refreshed(source: Any, seconds: float) -> Refreshed:
    if isinstance(source, beam.PCollection) or not isinstance(seconds, int | float) or not seconds > 0:
        raise PipelineError("`refresh` is a number of seconds above 0, and needs a path or a MongoDB address to read.")
    if not isinstance(source, KeywordSource):
        raise PipelineError(
            "`refresh` cannot read a list again, nor an address that holds its password, which the job would store. "
            "Give ReadKeywords('mongodb://user@host/database', password='env:NAME') as the keywords."
        )
    return Refreshed(source, seconds, partial(count, "keyword_refresh_failures"))


def _with_tag_fields(row_type: Any) -> Any:
    try:
        fields = [field for field in named_fields_from_element_type(row_type) if field[0] not in TAG_COLUMNS]
    except (TypeError, ValueError):  # They are dicts, or rows whose fields Beam does not know.
        return Any
    return RowTypeConstraint.from_fields([*fields, ("tags", Sequence[str]), ("matches", Sequence[Match])])


@dataclass(frozen=True)
class _Settings:
    analyzer: AnalyzerChoice | None  # With none, the texts are tokens.
    match: str
    keep_untagged: bool = True
    text_field: str = "text"
    encoding: str = "utf-8"


class TagRecordsFn(BatchingFn):
    """Does the work of every transform of this module. Its subclasses only take and give other shapes of element."""

    def __init__(self, settings: _Settings, provider: KeywordProvider) -> None:
        self._settings = settings
        self._provider = provider

    def setup(self) -> None:
        self._matchers = ToolCache(self._provider, self._new_analyzer, self._new_matcher)

    def _new_analyzer(self) -> Any:
        return build_analyzer(self._settings.analyzer) if self._settings.analyzer is not None else None

    def _new_matcher(self, keywords: Any, analyzer: Any) -> Matcher:
        return Matcher(_index_of(keywords), analyzer, self._settings.match, self._settings.encoding)

    def start_bundle(self) -> None:
        super().start_bundle()
        self._matchers.start_bundle()

    def on_batch(self, batch: pa.RecordBatch, side_input: Any) -> Iterator[pa.RecordBatch]:
        tagged = self.tagged(batch, self._matchers.current(side_input, batch))
        _count_tagged(len(tagged_rows(tagged)), value_counts(tagged["tags"].flatten()))
        yield tagged if self._settings.keep_untagged else tagged_only(tagged)

    def tagged(self, batch: pa.RecordBatch, matcher: Matcher) -> pa.RecordBatch:
        texts = text_array(column_of(batch, self._settings.text_field))
        return with_tags(batch, matcher.find(texts), matcher)

    def prepare(self, element: Any) -> tuple[Any, int]:
        fields = record_fields(element)
        return fields, len(fields[0])

    def answer(self, held: Any, tags: list[str], matches: list[Match]) -> Any:
        text, user, identifier, time = held
        return TaggedRecord(text, tags, matches, user, identifier, time)

    def on_singles(self, held: list[Any], places: list[Any], side_input: Any) -> Iterable[Any]:
        row_matches = matches_by_row(self._matchers.current(side_input), [fields[0] for fields in held])
        tags = {row: sorted({match.category for match in matches}) for row, matches in row_matches.items()}
        _count_tagged(len(tags), Counter(tag for row_tags in tags.values() for tag in row_tags))
        rows = range(len(held)) if self._settings.keep_untagged else row_matches
        for row in rows:
            yield places[row].with_value(self.answer(held[row], tags.get(row, []), row_matches.get(row, [])))


class _TagJobBatchesFn(TagRecordsFn):
    def tagged(self, batch: pa.RecordBatch, matcher: Matcher) -> pa.RecordBatch:
        return tag_job_batch(matcher, batch)


class _TagRowsFn(TagRecordsFn):
    def prepare(self, element: Any) -> tuple[Any, int]:
        text = column_of(fields_of(element), self._settings.text_field)
        return (text, element), len(text) if isinstance(text, str | bytes) else 0

    def answer(self, held: Any, tags: list[str], matches: list[Match]) -> Any:
        _, element = held
        own = {name: value for name, value in fields_of(element).items() if name not in TAG_COLUMNS}
        fields = own | {"tags": tags, "matches": matches}
        return fields if isinstance(element, Mapping) else beam.Row(**fields)


class _TagTokensFn(TagRecordsFn):
    def tagged(self, batch: pa.RecordBatch, matcher: Matcher) -> pa.RecordBatch:
        lists = column_of(batch, "tokens")
        tokens = pc.replace_substring(text_array(lists.flatten()), TOKEN_JOINER, " ")
        lists = lists_of(lists.value_lengths().fill_null(0).to_numpy(), tokens)
        batch = batch.drop_columns(["tokens"]).append_column("text", pc.binary_join(lists, " "))
        return with_tags(batch, matcher.find(pc.binary_join(lists, TOKEN_JOINER)), matcher)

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
