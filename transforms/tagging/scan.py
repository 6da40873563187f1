"""The search: the Bloom filters prune, an exact comparison decides, the rule judges, and step 5 chooses."""

from typing import Any, NamedTuple

import numpy as np

from beam_pipeline.transforms.compiling import as_int64, as_uint64, inlined_step, kernel, pointers, prefetch, step
from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.tagging.bloom import (
    EMPTY_HASH,
    PREFIX,
    PREFIX_STEP,
    WHOLE_KEYWORD,
    Filters,
    extended,
    may_be,
)
from beam_pipeline.transforms.tagging.characters import VARIANT, Characters
from beam_pipeline.transforms.tagging.descriptors import Descriptors
from beam_pipeline.transforms.tagging.folding import BLOCK, PADDING, Text, fold, most_positions
from beam_pipeline.transforms.tagging.index import Spellings
from beam_pipeline.transforms.tagging.openings import find_openings
from beam_pipeline.transforms.tagging.rule import OVERLAPPED, PASSES, Settings, judge

# The columns of a finding. Its span is in characters of the original text.
ROW, ENTRY, START, END, VERDICT = range(5)


class Scratch(NamedTuple):
    """Room for the search's notes."""

    text_ends: Array  # the position after each folded text
    openings: Array
    prefixes: Array  # the hash of each run of letters from an opening

    @classmethod
    def for_search_of(cls, spellings: Spellings) -> "Scratch":
        longest = np.diff(spellings.offsets).max(initial=0)
        return cls(np.zeros(BLOCK, np.int64), np.zeros(BLOCK, np.uint32), np.zeros(longest + 1, np.uint64))


class _Place(NamedTuple):
    row: int
    start: int
    end: int
    is_overlapped: bool  # by a match that starts first, or is longer


class Tables(NamedTuple):
    """What the search looks up."""

    characters: Characters
    filters: Filters
    spellings: Spellings
    descriptors: Descriptors


@kernel
def search(
    data: Array, offsets: Array, tables: Tables, settings: Settings, text: Text, scratch: Scratch, findings: Array
) -> int:
    """Gives the number of findings, which are written to `findings` as far as it has room."""
    rows, longest, last_slot = len(offsets) - 1, len(scratch.prefixes) - 1, len(tables.spellings.slot_starts) - 2
    data, offsets, tables, settings, text, scratch = pointers((data, offsets, tables, settings, text, scratch))
    ends, count, first_row = scratch.text_ends, 0, 0
    while first_row < rows:
        texts = _fold_some(data, offsets, first_row, rows, tables.characters, text, ends, settings.helper)
        nth = taken_until = 0
        for block in range(0, ends[texts - 1], BLOCK):
            for index in range(_openings(text, block, ends[texts - 1], tables.filters, settings, scratch.openings)):
                start = as_int64(scratch.openings[index])
                while start >= ends[nth] + PADDING:
                    nth += 1
                # Step 5: leftmost, then longest.
                most = min(ends[nth] - start, longest) if start >= taken_until or settings.explaining else 0
                for length in range(_hash_prefixes(text, start, most, tables.filters, scratch.prefixes), 0, -1):
                    near = _spellings_near(scratch.prefixes[length], last_slot, tables.filters, tables.spellings)
                    place = _Place(first_row + nth, start, start + length, start < taken_until)
                    count, is_taken = _judge_each(near, place, text, tables, settings, findings, count)
                    taken_until = place.end if is_taken else taken_until
                    if is_taken and not settings.explaining:
                        break
        first_row += texts
    return count


@inlined_step
def _judge_each(
    near: range, place: _Place, text: Text, tables: Tables, settings: Settings, findings: Array, count: int
) -> tuple[int, bool]:
    """Notes the spellings that stand in this place. Gives the new count of findings, and whether any has passed."""
    (row, start, end, is_overlapped), spellings = place, tables.spellings
    winner = noted_at = -1
    for spelling in near:
        _fetch(spelling, spellings)
        if not _is_spelt(text, start, end, spelling, spellings):
            continue
        verdict = judge(text, start, end, spelling, spellings, tables.descriptors, settings)
        verdict |= OVERLAPPED if is_overlapped else PASSES
        span = text.spans[start] >> 32, text.spans[end - 1] & 0xFFFFFFFF
        finding = (row, as_int64(spellings.entries[spelling]), span[0], span[1], verdict)
        if verdict != PASSES:
            _note(findings, count, finding)
            count += settings.explaining
        elif winner < 0 or spellings.categories[spelling] != spellings.categories[winner]:
            winner, noted_at = spelling, count
            _note(findings, count, finding)
            count += 1
        elif _distance(text, start, spelling, spellings) < _distance(text, start, winner, spellings):
            winner = spelling
            _note(findings, noted_at, finding)
    return count, winner >= 0


@step
def _fold_some(
    data: Array, offsets: Array, row: int, rows: int, characters: Characters, text: Text, ends: Array, helper: int
) -> int:
    """Folds one text, and those after it that fit in the same block. Gives their number."""
    texts = filled = 0
    while row < rows and (not texts or filled + most_positions(offsets[row + 1] - offsets[row]) <= BLOCK):
        ends[texts] = fold(data, as_int64(offsets[row]), as_int64(offsets[row + 1]), characters, text, filled, helper)
        filled, texts, row = ends[texts] + PADDING, texts + 1, row + 1
    return texts


@inlined_step
def _openings(text: Text, block: int, length: int, filters: Filters, settings: Settings, found: Array) -> int:
    """To explain is to try every position, as the filters leave out those where the rule would refuse."""
    end = min(block + BLOCK, length)
    if not settings.explaining:
        return find_openings(text, block, end, filters.openings, found)
    for at in range(block, end):
        found[at - block] = at
    return end - block


@inlined_step
def _hash_prefixes(text: Text, start: int, most: int, filters: Filters, prefixes: Array) -> int:
    """Notes the hash of each run of letters from here that may start a keyword, and gives how many there are."""
    hashed, count = EMPTY_HASH, 0
    while count < most:
        hashed, count = extended(hashed, as_int64(text.letters[start + count])), count + 1
        if count % PREFIX_STEP == 0 and not may_be(PREFIX, hashed, filters):
            return count - 1
        prefixes[count] = hashed
    return count


@inlined_step
def _spellings_near(hashed: Any, last_slot: int, filters: Filters, spellings: Spellings) -> range:
    """A few spellings, among which are all that have this hash."""
    if not may_be(WHOLE_KEYWORD, hashed, filters):
        return range(0)
    slot = as_int64(hashed & as_uint64(last_slot))
    return range(as_int64(spellings.slot_starts[slot]), as_int64(spellings.slot_starts[slot + 1]))


@inlined_step
def _fetch(spelling: int, spellings: Spellings) -> None:
    """What the rule will need is seldom in the processor's cache. Asked for together, it all comes in one wait."""
    prefetch(spellings.entries, spelling)
    prefetch(spellings.categories, spelling)
    prefetch(spellings.shapes, spelling)
    prefetch(spellings.rules, spelling)
    prefetch(spellings.is_narrow, spelling)
    prefetch(spellings.gaps, spellings.offsets[spelling])


@inlined_step
def _is_spelt(text: Text, start: int, end: int, spelling: int, spellings: Spellings) -> bool:
    """Letter by letter, so that no hash decides a tag."""
    shift, at = spellings.offsets[spelling] - start, start
    if spellings.offsets[spelling + 1] != end + shift:
        return False
    while at < end and text.letters[at] == spellings.letters[at + shift]:
        at += 1
    return at == end


@step
def _distance(text: Text, start: int, spelling: int, spellings: Spellings) -> int:
    """Each category has one winner on a span: the keyword that is written most like the text."""
    distance, first = as_int64(spellings.is_further[spelling]), spellings.offsets[spelling]
    for index in range(spellings.offsets[spelling + 1] - first):
        distance += (text.gaps[start + index] ^ spellings.gaps[first + index]) & VARIANT
    return distance


@inlined_step
def _note(findings: Array, index: int, finding: tuple[int, ...]) -> None:
    for column in range(len(finding) if index < len(findings) else 0):
        findings[index, column] = finding[column]
