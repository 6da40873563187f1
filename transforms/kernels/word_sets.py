"""Finding the words of a large set in UTF-8 text, exactly as they are written. `analysis/word_set.py` holds the arrays.

A hash grows a character at a time, for as long as a Bloom filter says that some word may go on from there.
"""

from typing import NamedTuple

from beam_pipeline.transforms.kernels.bloom import PREFIX, WHOLE_KEYWORD, mask_of
from beam_pipeline.transforms.kernels.hashing import EMPTY_HASH, Hash, extended
from beam_pipeline.transforms.kernels.intrinsics import pointers, prefetch
from beam_pipeline.transforms.kernels.jit import inlined_step, kernel, step
from beam_pipeline.transforms.kernels.numbers import Array, as_int64, as_uint64
from beam_pipeline.transforms.kernels.utf8 import utf8_at

NO_WORD = -1
_BYTES_FETCHED = 24
CHARACTERS_WITH_KINDS = 0x20000  # No later character is a digit.


class Words(NamedTuple):
    data: Array  # These two are an Arrow array of the words.
    offsets: Array
    slots: Array  # A hash table of their numbers. A word whose slot is taken has the next free one.
    last_slot: int
    bloom: Array
    last_bloom_word: int


@inlined_step
def _bloom_word(hashed: Hash, words: Words) -> int:
    return as_int64(hashed >> as_uint64(36)) & words.last_bloom_word


@inlined_step
def size_of(word: int, words: Words) -> int:
    return as_int64(words.offsets[word + 1]) - as_int64(words.offsets[word])


@inlined_step
def _is_at(word: int, data: Array, start: int, end: int, words: Words) -> bool:
    if size_of(word, words) != end - start:
        return False
    shift = as_int64(words.offsets[word]) - start
    at = start
    while at < end and data[at] == words.data[at + shift]:
        at += 1
    return at == end


@inlined_step
def _slot_of(hashed: Hash, data: Array, start: int, end: int, words: Words) -> int:
    """Gives the slot that holds `data[start:end]`, or else the free one where it belongs."""
    slot = as_int64(hashed & as_uint64(words.last_slot))
    while words.slots[slot] != NO_WORD and not _is_at(as_int64(words.slots[slot]), data, start, end, words):
        slot = (slot + 1) & words.last_slot
    return slot


@kernel
def add_words(words: Words, firsts: Array) -> None:
    """Fills the table and the filter. For each word it writes the number of the first one that is equal to it."""
    words = pointers(words)
    for word in range(len(firsts)):
        start = at = as_int64(words.offsets[word])
        end = as_int64(words.offsets[word + 1])
        hashed = EMPTY_HASH
        while at < end:
            point, size = utf8_at(words.data, at)
            at += size
            hashed = extended(hashed, point)
            words.bloom[_bloom_word(hashed, words)] |= mask_of(hashed, PREFIX if at < end else WHOLE_KEYWORD)
        slot = _slot_of(hashed, words.data, start, end, words)
        if words.slots[slot] == NO_WORD:
            words.slots[slot] = word
        firsts[word] = words.slots[slot]


@step
def words_at(data: Array, start: int, end: int, words: Words, found: Array) -> int:
    """Writes to `found` the words that `data[start:end]` starts with, the shortest first. Gives their number."""
    hashed = EMPTY_HASH
    count = 0
    at = start
    while at < end:
        point, size = utf8_at(data, at)
        at += size
        hashed = extended(hashed, point)
        bits = words.bloom[_bloom_word(hashed, words)]
        if bits & mask_of(hashed, WHOLE_KEYWORD) == mask_of(hashed, WHOLE_KEYWORD):
            found[count] = words.slots[_slot_of(hashed, data, start, at, words)]
            count += found[count] != NO_WORD
        if bits & mask_of(hashed, PREFIX) != mask_of(hashed, PREFIX):
            break
    return count


@step
def fetch_parts_of(word: int, words: Words) -> None:
    """Starts to fetch what a search inside this word will look at. Asked for together, it comes in one wait."""
    start = as_int64(words.offsets[word])
    end = min(as_int64(words.offsets[word + 1]), start + _BYTES_FETCHED)
    while start < end:
        hashed = EMPTY_HASH
        at = start
        while at < end:
            point, size = utf8_at(words.data, at)
            at += size
            hashed = extended(hashed, point)
            prefetch(words.bloom, _bloom_word(hashed, words))
            prefetch(words.slots, as_int64(hashed & as_uint64(words.last_slot)))
        start += utf8_at(words.data, start)[1]


@kernel
def find_new_words(data: Array, words: Words, found: Array, is_known: Array, new_words: Array) -> int:
    """Marks every word of the text as known. It writes those that were not to `new_words`, and gives their number."""
    end = len(data)
    data, words, found, is_known, new_words = pointers((data, words, found, is_known, new_words))
    count = at = 0
    while at < end:
        for index in range(words_at(data, at, end, words, found)):
            if not is_known[found[index]]:
                is_known[found[index]] = 1
                new_words[count] = found[index]
                count += 1
        at += utf8_at(data, at)[1]
    return count


@inlined_step
def _splits_run(data: Array, at: int, end: int, kinds: Array) -> bool:
    """Says whether the characters on both sides of this byte are of one kind, other than 0."""
    if at == 0 or at == end:
        return False
    before = at - 1
    while data[before] & 0xC0 == 0x80:
        before -= 1
    left = utf8_at(data, before)[0]
    right = utf8_at(data, at)[0]
    return bool(max(left, right) < CHARACTERS_WITH_KINDS and kinds[left] != 0 and kinds[left] == kinds[right])


@kernel
def find_phrases(data: Array, words: Words, found: Array, kinds: Array, edges: Array) -> int:
    """Finds the leftmost words, and of those the longest, that split no run of characters of one kind.

    It writes the start and the end of each to `edges`, in characters, and gives the number of edges.
    """
    end = len(data)
    data, words, found, kinds, edges = pointers((data, words, found, kinds, edges))
    count = at = place = 0
    while at < end:
        past = at
        for index in range(words_at(data, at, end, words, found)):
            word_end = at + size_of(as_int64(found[index]), words)
            if not _splits_run(data, at, end, kinds) and not _splits_run(data, word_end, end, kinds):
                past = word_end
        if past == at:
            at += utf8_at(data, at)[1]
            place += 1
            continue
        edges[count] = place
        while at < past:
            at += utf8_at(data, at)[1]
            place += 1
        edges[count + 1] = place
        count += 2
    return count
