"""The whole rule, on Arrow batches. It runs the compiled search, and answers that search's questions."""

import threading
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.analysis.protocol import Analyzer, add_words, cuts_in
from beam_pipeline.transforms.compiling import Helper
from beam_pipeline.transforms.core.arrays import Array, distinct, lists_of
from beam_pipeline.transforms.core.spans import taken
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.table import RULES, KeywordTable
from beam_pipeline.transforms.tagging.characters import ASKED, CHARACTERS, CUT, learn
from beam_pipeline.transforms.tagging.descriptors import load_descriptors
from beam_pipeline.transforms.tagging.folding import IS_INITIAL, LEARN_CHARACTER, Text, kernel_input, spelt
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.pinyin import initials_of
from beam_pipeline.transforms.tagging.rule import TOKENS, Settings
from beam_pipeline.transforms.tagging.scan import END, ENTRY, ROW, START, VERDICT, Scratch, Tables, search
from beam_pipeline.transforms.tagging.word_edges import room_for_answers

MATCH_MODES = ("names", "prose", "titles")
_USUAL_TEXT_BYTES, _USUAL_FINDINGS = 1 << 16, 1 << 16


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
    """For a process that is about to fork its workers, which then share the machine code."""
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
        gaps, chinese = self.text.gaps.data[first:second], spelt(self.text.letters[first:second])
        for cut in () if self._analyzer is None else cuts_in(chinese, self._analyzer):
            if 0 < cut < len(chinese) and not gaps[cut] & ASKED:
                gaps[cut] |= CUT
        return 1


class Matcher:
    """Without an analyzer it takes texts to be tokens joined by TOKEN_JOINER, and matches runs of whole tokens."""

    def __init__(self, lexicon: KeywordIndex, analyzer: Analyzer | None, match: str = "names") -> None:
        self.lexicon = lexicon
        self._mode = TOKENS if analyzer is None else RULES.index(check_match_mode(match))
        self._answers = _Answers(analyzer)
        self._helper, self._lock = Helper(self._answers), threading.Lock()
        # Arrays that came out of a pickle may be read-only, which to Numba is another type.
        spellings = type(lexicon.spellings)(
            *(np.require(array, requirements=["A", "W"]) for array in lexicon.spellings)
        )
        self._tables = Tables(CHARACTERS, lexicon.filters.arrays(), spellings, load_descriptors())
        self._usual_text, self._scratch = Text.with_room_for(_USUAL_TEXT_BYTES), Scratch.for_search_of(spellings)
        self._remembered = room_for_answers()
        self._findings = np.empty((_USUAL_FINDINGS, VERDICT + 1), np.int32)
        self.blocks = lexicon.rules == RULES.index("block")
        self._has_blocks = self.blocks.any()
        if analyzer is not None:
            add_words(analyzer, lexicon.words.to_pylist())

    def findings(self, data: Array, offsets: Array, longest: int, explaining: bool = False) -> Array:
        """A row for each match, blocking phrases included. When `explaining`, also for each keyword that lost."""
        settings = Settings(self._mode, self._helper.address, self._remembered, explaining)
        with self._lock:
            text = self._answers.text = (
                self._usual_text if longest <= _USUAL_TEXT_BYTES else Text.with_room_for(longest)
            )
            findings = self._findings
            while (count := search(data, offsets, self._tables, settings, text, self._scratch, findings)) > len(
                findings
            ):
                findings = np.empty((count, VERDICT + 1), np.int32)
            self._answers.text = self._usual_text
            self._helper.raise_any_failure()
            return findings[:count].copy()

    def findings_in(self, text: str, explaining: bool = False) -> list[list[int]]:
        """For one text, without the cost of a batch. A lone surrogate is one `?`, which keeps the spans right."""
        data = np.frombuffer(text.encode(errors="replace"), np.uint8)
        found: list[list[int]] = self.findings(data, np.array([0, len(data)], np.int32), len(data), explaining).tolist()
        return found

    def find(self, texts: pa.Array) -> Hits:
        data, offsets = kernel_input(texts)
        found = self.findings(data, offsets, int(np.diff(offsets).max(initial=0)))
        if self._has_blocks:
            found = found[~self.blocks.take(found[:, ENTRY])]
        return Hits(found[:, ROW].astype(np.int64), *(found[:, column].copy() for column in (ENTRY, START, END)))

    def matches(self, hits: Hits) -> pa.Array:
        lexicon = self.lexicon
        categories = taken(lexicon.category_names, lexicon.category_ids.take(hits.entries))
        spans = (hits.starts, hits.ends)
        keywords = taken(lexicon.keywords, hits.entries)
        titles = keywords if lexicon.titles is lexicon.keywords else taken(lexicon.titles, hits.entries)
        return pa.StructArray.from_arrays(
            [keywords, titles, categories, *spans],
            ["keyword", "title", "category", "start", "end"],
        )

    def columns(self, hits: Hits, row_count: int) -> dict[str, pa.Array]:
        """The `tags` and `matches` of each row."""
        lexicon, matches = self.lexicon, self.matches(hits)
        category_ids = lexicon.category_ids.take(hits.entries)
        tags = distinct(hits.rows << 32 | category_ids, nearly_sorted=True)
        return {
            "tags": lists_of(
                np.bincount(tags >> 32, minlength=row_count), taken(lexicon.category_names, tags & 0xFFFFFFFF)
            ),
            "matches": lists_of(np.bincount(hits.rows, minlength=row_count), matches),
        }
