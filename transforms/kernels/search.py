"""The search: the Bloom filters prune, an exact comparison decides, the rule judges, and step 5 chooses."""

from typing import NamedTuple

import numpy as np

from beam_pipeline.transforms.kernels.bloom import PREFIX, PREFIX_STEP, WHOLE_KEYWORD, Filters, may_be
from beam_pipeline.transforms.kernels.descriptors import Descriptors
from beam_pipeline.transforms.kernels.folding import fold
from beam_pipeline.transforms.kernels.hashing import EMPTY_HASH, Hash, extended
from beam_pipeline.transforms.kernels.intrinsics import pointers, prefetch
from beam_pipeline.transforms.kernels.jit import inlined_step, kernel, step
from beam_pipeline.transforms.kernels.layout import (
    BLOCK,
    PADDING,
    RULES,
    VARIANT,
    Characters,
    Spellings,
    Text,
    most_positions,
)
from beam_pipeline.transforms.kernels.numbers import LOW_HALF, Array, as_int64, as_uint64
from beam_pipeline.transforms.kernels.places import NO_TITLE, Place
from beam_pipeline.transforms.kernels.prefilter import find_starts
from beam_pipeline.transforms.kernels.rule import Settings, judge
from beam_pipeline.transforms.kernels.verdicts import OVERLAPPED, PASSES

# The columns of a finding. Its span is in characters of the original text.
ROW, ENTRY, START, END, VERDICT = range(5)
_BLOCKS = RULES.index("block")


class Scratch(NamedTuple):
    """Room for the search's notes."""

    text_ends: Array  # The position after each folded text.
    starts: Array  # The positions of a block that have passed the prefilter.
    prefixes: Array  # The hash of each run of letters from one start, by its length.

    @classmethod
    def for_search_of(cls, spellings: Spellings) -> "Scratch":
        longest = np.diff(spellings.offsets).max(initial=0)
        return cls(np.zeros(BLOCK, np.int64), np.zeros(BLOCK, np.uint32), np.zeros(longest + 1, np.uint64))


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
    rows = len(offsets) - 1
    longest = len(scratch.prefixes) - 1
    last_slot = len(tables.spellings.slot_starts) - 2
    data, offsets, tables, settings, text, scratch = pointers((data, offsets, tables, settings, text, scratch))
    ends = scratch.text_ends
    count = first_row = 0
    while first_row < rows:
        texts = _fold_some(data, offsets, first_row, rows, tables.characters, text, ends, settings.callback)
        nth = 0  # Which of those texts the search has reached.
        taken_until = 0  # The end of the last match.
        first_title_end = NO_TITLE
        for block in range(0, ends[texts - 1], BLOCK):
            for index in range(_starts_in(text, block, ends[texts - 1], tables.filters, settings, scratch.starts)):
                start = as_int64(scratch.starts[index])
                while start >= ends[nth] + PADDING:
                    nth += 1
                    first_title_end = NO_TITLE
                # Step 5 takes the leftmost match, and of those the longest.
                if start < taken_until and not settings.explaining:
                    continue
                most = min(ends[nth] - start, longest)
                for length in range(_hash_prefixes(text, start, most, tables.filters, scratch.prefixes), 0, -1):
                    near = _spellings_near(scratch.prefixes[length], last_slot, tables.filters, tables.spellings)
                    place = Place(first_row + nth, start, start + length, start < taken_until, first_title_end)
                    count, winner = _judge_each(near, place, text, tables, settings, findings, count)
                    if winner >= 0:
                        if tables.spellings.rules[winner] != _BLOCKS:
                            first_title_end = min(first_title_end, place.end)
                        taken_until = place.end
                        if not settings.explaining:
                            break
        first_row += texts
    return count


@inlined_step
def _judge_each(
    near: range, place: Place, text: Text, tables: Tables, settings: Settings, findings: Array, count: int
) -> tuple[int, int]:
    """Notes the spellings that stand in this place. Gives the new count of findings, and one that has passed, or -1."""
    row, start, end, is_overlapped, _ = place
    spellings = tables.spellings
    winner = noted_at = -1
    for spelling in near:
        _fetch(spelling, spellings)
        if not _has_letters(text, start, end, spelling, spellings):
            continue
        verdict = judge(text, place, spelling, spellings, tables.descriptors, settings)
        verdict |= OVERLAPPED if is_overlapped else PASSES
        first_character = text.spans[start] >> 32
        end_character = text.spans[end - 1] & LOW_HALF
        finding = (row, as_int64(spellings.entries[spelling]), first_character, end_character, verdict)
        if verdict != PASSES:
            _note(findings, count, finding)
            count += settings.explaining  # Otherwise the next finding overwrites it.
        elif winner < 0 or spellings.categories[spelling] != spellings.categories[winner]:
            winner, noted_at = spelling, count
            _note(findings, count, finding)
            count += 1
        elif _distance(text, start, spelling, spellings) < _distance(text, start, winner, spellings):
            winner = spelling
            _note(findings, noted_at, finding)
    return count, winner


@step
def _fold_some(
    data: Array, offsets: Array, row: int, rows: int, characters: Characters, text: Text, ends: Array, callback: int
) -> int:
    """Folds one text, and those after it that fit in the same block. Gives their number."""
    texts = filled = 0
    while row < rows and (not texts or filled + most_positions(offsets[row + 1] - offsets[row]) <= BLOCK):
        ends[texts] = fold(data, as_int64(offsets[row]), as_int64(offsets[row + 1]), characters, text, filled, callback)
        filled = ends[texts] + PADDING
        texts += 1
        row += 1
    return texts


@inlined_step
def _starts_in(text: Text, block: int, length: int, filters: Filters, settings: Settings, found: Array) -> int:
    """To explain is to try every position, as the prefilter leaves out those where the rule would refuse."""
    end = min(block + BLOCK, length)
    if not settings.explaining:
        return find_starts(text, block, end, filters.prefilter, found)
    for at in range(block, end):
        found[at - block] = at
    return end - block


@inlined_step
def _hash_prefixes(text: Text, start: int, most: int, filters: Filters, prefixes: Array) -> int:
    """Notes the hash of each run of letters from here that may start a keyword, and gives how many there are."""
    hashed, count = EMPTY_HASH, 0
    while count < most:
        hashed = extended(hashed, as_int64(text.letters[start + count]))
        count += 1
        if count % PREFIX_STEP == 0 and not may_be(PREFIX, hashed, filters):
            return count - 1
        prefixes[count] = hashed
    return count


@inlined_step
def _spellings_near(hashed: Hash, last_slot: int, filters: Filters, spellings: Spellings) -> range:
    """Gives a few spellings, among which are all that have this hash."""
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
def _has_letters(text: Text, start: int, end: int, spelling: int, spellings: Spellings) -> bool:
    """Compares the text with a spelling letter by letter, so that no hash decides a tag."""
    shift = spellings.offsets[spelling] - start
    at = start
    if spellings.offsets[spelling + 1] != end + shift:
        return False
    while at < end and text.letters[at] == spellings.letters[at + shift]:
        at += 1
    return at == end


@step
def _distance(text: Text, start: int, spelling: int, spellings: Spellings) -> int:
    """Each category has one winner on a span: the keyword that is written most like the text."""
    distance = as_int64(spellings.is_further[spelling])
    first = spellings.offsets[spelling]
    for index in range(spellings.offsets[spelling + 1] - first):
        distance += (text.gaps[start + index] ^ spellings.gaps[first + index]) & VARIANT
    return distance


@inlined_step
def _note(findings: Array, index: int, finding: tuple[int, ...]) -> None:
    if index < len(findings):
        for column in range(len(finding)):
            findings[index, column] = finding[column]
