"""The whole rule, on Arrow batches. It runs the compiled search, and answers that search's questions."""

import threading
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.analysis.protocol import Analyzer, cuts_in
from beam_pipeline.transforms.analysis.word_set import utf8_of
from beam_pipeline.transforms.core.arrays import (
    Array,
    bytes_and_offsets,
    distinct_pairs,
    encode,
    lists_of,
    mask_of,
    offsets_of,
    ranges,
    read_only,
)
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.callback import IS_INITIAL, LEARN_CHARACTER, Callback
from beam_pipeline.transforms.kernels.layout import ASKED, CUT, RULES, Spellings, Text
from beam_pipeline.transforms.kernels.rule import TOKENS, Settings
from beam_pipeline.transforms.kernels.search import END, ENTRY, ROW, START, VERDICT, Scratch, Tables, search
from beam_pipeline.transforms.kernels.word_edges import room_for_answers
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.tagging.characters import CHARACTERS, learn
from beam_pipeline.transforms.tagging.descriptors import load_descriptors
from beam_pipeline.transforms.tagging.folding import as_text
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.non_utf8_escapes import LegacyEscapes
from beam_pipeline.transforms.tagging.pinyin import initials_of

MATCH_MODES = ("names", "prose", "titles")
_USUAL_TEXT_BYTES = 1 << 16
_USUAL_FINDINGS = 1 << 16
_ROWS_TRIED = 512
_MOST_DISTINCT = 0.85


class Hits(NamedTuple):
    """The matches in a batch, by row and then by start."""

    rows: Array
    entries: Array
    starts: Array
    ends: Array


def check_match_mode(match: str) -> str:
    if match not in MATCH_MODES:
        raise PipelineError(f"`match` must be 'names', 'prose' or 'titles', not {match!r}.")
    return match


def load_kernels() -> None:
    """Loads the machine code in a process that is about to fork its workers, which then share it."""
    Matcher(KeywordIndex(KeywordTable.of([])), None).find(pa.array([""]))


class _Answers:
    """What the search asks of Python, about the text in hand."""

    def __init__(self, analyzer: Analyzer | None) -> None:
        self._analyzer = analyzer
        self.text = Text.with_room_for(0)

    def __call__(self, question: int, first: int, second: int) -> int:
        if question == IS_INITIAL:
            return chr(first) in initials_of(chr(second))
        if question == LEARN_CHARACTER:
            learn(first)
            return 0
        if self._analyzer is None:
            return 1
        gaps = self.text.gaps.data[first:second]
        chinese = as_text(self.text.letters[first:second])
        for cut in cuts_in(chinese, self._analyzer):
            if 0 < cut < len(chinese) and not gaps[cut] & ASKED:
                gaps[cut] |= CUT
        return 1


class Matcher:
    """Without an analyzer it takes texts to be tokens joined by TOKEN_JOINER, and matches runs of whole tokens."""

    def __init__(
        self, index: KeywordIndex, analyzer: Analyzer | None, match: str = "names", encoding: str = "utf-8"
    ) -> None:
        self.index = index
        self.escapes = LegacyEscapes(encoding)
        self._mode = TOKENS if analyzer is None else RULES.index(check_match_mode(match))
        self.analyzer = None if analyzer is None else index.vocabulary.load_into(analyzer)
        self._answers = _Answers(self.analyzer)
        self._callback = Callback(self._answers)
        self._lock = threading.Lock()
        spellings = Spellings(*map(read_only, index.spellings))
        self._tables = Tables(CHARACTERS, index.filters.for_search(), spellings, load_descriptors())
        self._usual_text = Text.with_room_for(_USUAL_TEXT_BYTES)
        self._scratch = Scratch.for_search_of(spellings)
        self._remembered = room_for_answers()
        self._findings = np.empty((_USUAL_FINDINGS, VERDICT + 1), np.int32)
        self.blocks = index.rules == RULES.index("block")
        self._has_blocks = self.blocks.any()

    def findings(self, data: Array, offsets: Array, longest: int, explaining: bool = False) -> Array:
        """Gives a row for each match, blocking phrases included. To explain, it adds one for each keyword that lost."""
        settings = Settings(self._mode, self._callback.address, self._remembered, explaining)
        with self._lock:
            text = self._usual_text if longest <= _USUAL_TEXT_BYTES else Text.with_room_for(longest)
            self._answers.text = text
            findings = self._findings
            count = search(data, offsets, self._tables, settings, text, self._scratch, findings)
            if count > len(findings):
                findings = np.empty((count, VERDICT + 1), np.int32)
                search(data, offsets, self._tables, settings, text, self._scratch, findings)
            self._answers.text = self._usual_text
            self._callback.raise_any_failure()
            return findings[:count].copy()

    def findings_in(self, text: str, explaining: bool = False) -> list[list[int]]:
        """Searches one text, without the cost of a batch."""
        decoded = self.escapes.decoded(text)
        data = utf8_of(decoded)
        findings = self.findings(data, np.array([0, len(data)], np.int32), len(data), explaining)
        if decoded != text:
            self._move_spans_back(findings, text)
        rows: list[list[int]] = findings.tolist()
        return rows

    def _move_spans_back(self, findings: Array, text: str) -> None:
        findings[:, START : END + 1] = self.escapes.places_in(text).take(findings[:, START : END + 1])

    def find(self, texts: pa.Array) -> Hits:
        """In real logs popular files recur. If the first rows show that, each distinct text is searched only once."""
        first = texts[:_ROWS_TRIED]
        if len(texts) <= _ROWS_TRIED or len(first.unique()) > _MOST_DISTINCT * len(first):
            return self._find_in_each(texts)
        text_ids, distinct_texts = encode(texts)
        hits = self._find_in_each(distinct_texts)
        counts = np.bincount(hits.rows, minlength=len(distinct_texts))
        own_counts = counts.take(text_ids)
        places = ranges(offsets_of(counts).take(text_ids), own_counts)
        return Hits(np.repeat(np.arange(len(texts)), own_counts), *(column.take(places) for column in hits[1:]))

    def _find_in_each(self, texts: pa.Array) -> Hits:
        decoded = self.escapes.decoded_all(texts)
        data, offsets = bytes_and_offsets(decoded)
        findings = self.findings(data, offsets, int(np.diff(offsets).max(initial=0)))
        if self.escapes.can_occur:
            rows, firsts, counts = np.unique(findings[:, ROW], return_index=True, return_counts=True)
            for changed in np.flatnonzero(mask_of(pc.not_equal(texts.take(rows), decoded.take(rows)))).tolist():
                of_row = findings[firsts[changed] : firsts[changed] + counts[changed]]
                self._move_spans_back(of_row, texts[rows[changed]].as_py())
        if self._has_blocks:
            findings = findings[~self.blocks.take(findings[:, ENTRY])]
        return Hits(findings[:, ROW].astype(np.int64), *(findings[:, column].copy() for column in (ENTRY, START, END)))

    def matches(self, hits: Hits) -> pa.Array:
        fields = self.index.names(hits.entries) | {"start": hits.starts, "end": hits.ends}
        return pa.StructArray.from_arrays(list(fields.values()), list(fields))

    def columns(self, hits: Hits, row_count: int) -> dict[str, pa.Array]:
        """Gives the `tags` and the `matches` of each row."""
        rows, category_ids = distinct_pairs(hits.rows, self.index.category_ids.take(hits.entries), nearly_sorted=True)
        return {
            "tags": lists_of(np.bincount(rows, minlength=row_count), self.index.category_names.take(category_ids)),
            "matches": lists_of(np.bincount(hits.rows, minlength=row_count), self.matches(hits)),
        }
