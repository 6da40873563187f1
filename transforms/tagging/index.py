"""The keyword table in the form that the search needs: flat arrays, quick to build and to send to workers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.analysis.vocabulary import Vocabulary
from beam_pipeline.transforms.core.arrays import (
    Array,
    distinct,
    encode,
    encode_pairs,
    first_appearances,
    mask_of,
    offsets_of,
    order_within_groups,
    ranges,
    stable_order,
    string_hashes,
)
from beam_pipeline.transforms.kernels.layout import (
    DIGIT,
    EDGE,
    HAN,
    KIND,
    LATIN,
    LINK,
    NUMBER,
    ORDINARY,
    RENUMBERED,
    RULES,
    SMALL_NUMBER,
    TINY,
    TWO_HAN,
    VARIANT,
    Folded,
    Spellings,
)
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.tagging.bloom import BloomFilters
from beam_pipeline.transforms.tagging.folding import as_strings, fold, keys_of
from beam_pipeline.transforms.tagging.numerals import renumbered

# Step 1 keeps a keyword from jumping separators while it is narrower than this. A Chinese character is 2 wide.
_JUMPING_WIDTH = 8
# A pattern, what takes its place in a further spelling, and whether the text must then have that sign.
_FURTHER_SPELLINGS = (
    (r"(\S)\s*[&＆]\s*(\S)", r"\1 and \2", False),
    (r"(\S)\s*[×✕✖╳⨯]\s*(\S)", r"\1 x \2", False),
    (r"(?i)(\S)[ ._](?:and|x)[ ._](\S)", r"\1&\2", True),
    (r"(?i)(\p{Han})x(\p{Han})", r"\1&\2", True),
)


def shapes_of(keywords: Folded) -> tuple[Array, Array]:
    """Gives the shape of each keyword, and whether it is narrow."""
    lengths = np.diff(keywords.offsets)
    latin = _letters_of_script(keywords, LATIN)
    digits = _letters_of_script(keywords, DIGIT)
    han = _letters_of_script(keywords, HAN)
    shapes = np.full(len(lengths), ORDINARY, np.uint8)
    shapes[(lengths == 2) & (han == 2)] = TWO_HAN
    shapes[(lengths == 1) | ((latin == lengths) & (lengths <= 3))] = TINY
    shapes[digits == lengths] = NUMBER
    shapes[(digits == lengths) & (lengths <= 2)] = SMALL_NUMBER
    widths = 2 * lengths - latin - digits
    return shapes, widths < _JUMPING_WIDTH


def _letters_of_script(keywords: Folded, script: int) -> Array:
    """Counts the letters of one script in each keyword."""
    running_count = offsets_of(keywords.letters.astype(np.uint8) == script, np.int32)  # The lowest byte is the kind.
    return np.diff(running_count.take(keywords.offsets))


class KeywordIndex:
    """An entry is a folded keyword and a category. It has a spelling for each of its rows, and perhaps more.

    The names of entries stay in the table, and the index holds only the numbers of their rows.
    """

    def __init__(self, table: KeywordTable) -> None:
        self.table = table
        self.fingerprint = table.fingerprint
        self.edition = table.edition
        rules = pc.index_in(table.column("rule"), pa.array(RULES)).to_numpy()
        categories = pc.if_else(rules == RULES.index("block"), "", table.column("category"))
        folded, row_of_spelling = _spellings_of(table.column("keyword"))
        keys = as_strings(folded)

        first_rows = _first_rows_of_entries(keys[: len(table)], _variant_patterns(folded), categories)
        is_first = first_rows == np.arange(len(table))
        self.entry_of_row = entry_of_row = (np.cumsum(is_first, dtype=np.int32) - 1).take(first_rows)
        # The table is sorted, so the first row of an entry has the spelling that sorts first.
        self._rows = np.flatnonzero(is_first).astype(np.int32)
        self.category_names = pc.unique(categories).sort()
        self.category_ids = pc.index_in(categories.take(self._rows), self.category_names).to_numpy()
        self.rules = rules[_first_where(rules > 0, entry_of_row, self._rows)].astype(np.uint8)
        has_title = mask_of(pc.not_equal(table.column("title"), ""))
        self._title_rows = _first_where(has_title, entry_of_row, self._rows) if has_title.any() else None
        self.show_ids = self._number_shows()

        first_renumbered = len(keys)
        respelled, respelled_rows = renumbered(table.column("keyword"), keys[: len(table)], categories)
        folded = _joined(folded, respelled)
        keys = pa.concat_arrays([keys, as_strings(respelled)])
        row_of_spelling = np.concatenate([row_of_spelling, respelled_rows])

        usable = np.flatnonzero(np.diff(folded.offsets))
        folded = folded._replace(offsets=np.append(folded.offsets[usable], len(folded.letters)))
        self.vocabulary = Vocabulary(_dictionary_words(folded, keys.take(usable)))
        self.filters = BloomFilters(folded)
        entries = entry_of_row[row_of_spelling[usable]]
        self.spellings = self._ordered(folded, entries, usable >= len(table), usable >= first_renumbered)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def nbytes(self) -> int:
        """This is an estimate, for Beam's counters."""
        return self.table.nbytes + sum(array.nbytes for array in self.spellings)

    def keywords_of(self, entries: Array) -> pa.Array:
        return self.table.column("keyword").take(self._rows.take(entries))

    def categories_of(self, entries: Array) -> pa.Array:
        return self.category_names.take(self.category_ids.take(entries))

    def names(self, entries: Array) -> dict[str, pa.Array]:
        """Gives the columns `keyword`, `title` and `category`. An entry with no title has its keyword for one."""
        keywords = titles = self.keywords_of(entries)
        if self._title_rows is not None:
            own_titles = self.table.column("title").take(self._title_rows.take(entries))
            titles = pc.if_else(pc.equal(own_titles, ""), keywords, own_titles)
        return {"keyword": keywords, "title": titles, "category": self.categories_of(entries)}

    def entries_named(self, keywords: pa.Array, categories: pa.Array) -> Array:
        """Gives the entry of each keyword and category, or -1. A keyword is known by its folded form."""
        entries = self._entries_by(self.table.column("keyword"), keywords, categories)
        if (entries < 0).any():
            folded = self._entries_by(keys_of(self.table.column("keyword")), keys_of(keywords), categories)
            entries = np.where(entries < 0, folded, entries)
        return entries

    def _entries_by(self, keys_of_rows: pa.Array, keys: pa.Array, categories: pa.Array) -> Array:
        rows = np.flatnonzero(mask_of(pc.is_in(keys_of_rows, keys)))
        entries = self.entry_of_row.take(rows)
        known = pc.binary_join_element_wise(keys_of_rows.take(rows), self.categories_of(entries), "\t")
        places = pc.index_in(pc.binary_join_element_wise(keys, categories, "\t"), known)
        found: Array = np.append(entries, -1).take(places.fill_null(-1).to_numpy())
        return found

    def names_of(self, entry: int) -> tuple[str, str, str]:
        """Gives one entry's keyword, title and category."""
        keyword, title, category = (column[0].as_py() for column in self.names(np.array([entry])).values())
        return keyword, title, category

    def _number_shows(self) -> Array:
        """A show is a title and a category. Each goes by the number of its first entry."""
        entries = np.arange(len(self), dtype=np.int32)
        if self._title_rows is None:
            return entries
        numbers, first_entries = encode_pairs(self.names(entries)["title"], pa.array(self.category_ids))
        return first_entries.take(numbers).astype(np.int32)

    def _ordered(self, folded: Folded, entries: Array, is_further: Array, is_renumbered: Array) -> Spellings:
        hashes = self.filters.add(folded)
        slot_count = 2 << len(hashes).bit_length()
        slots = (hashes & np.uint64(slot_count - 1)).astype(np.int64)
        by_category = order_within_groups(self.category_ids.take(entries), entries)
        order = by_category.take(stable_order(slots.take(by_category)))
        folded = _taken(folded, order)
        entries = entries[order].astype(np.int32)
        slot_starts = offsets_of(np.bincount(slots, minlength=slot_count)).astype(np.int32)
        shapes, is_narrow = shapes_of(folded)
        shapes[is_renumbered[order]] = RENUMBERED
        return Spellings(
            slot_starts,
            folded.offsets,
            folded.letters,
            folded.gaps,
            shapes,
            is_narrow.view(np.uint8),
            is_further[order].view(np.uint8),
            entries,
            self.category_ids[entries],
            self.rules[entries],
        )


def _spellings_of(keywords: pa.Array) -> tuple[Folded, Array]:
    """Folds each keyword, and then the further spellings of some. It also gives the row that each came from."""
    keywords = pc.replace_substring(keywords, "／", "/")  # A name on disk cannot have the slash of its title.
    texts = [keywords]
    rows = [np.arange(len(keywords))]
    needs_link = [False]
    linked = np.flatnonzero(mask_of(pc.match_substring_regex(keywords, "(?i)[&＆×✕✖╳⨯x]|and")))
    for pattern, replacement, is_sign in _FURTHER_SPELLINGS:
        rows.append(linked[mask_of(pc.match_substring_regex(keywords.take(linked), pattern))])
        texts.append(pc.replace_substring_regex(keywords.take(rows[-1]), pattern, replacement))
        needs_link.append(is_sign)
    folded = fold(pa.concat_arrays(texts))
    may_drop_link = np.repeat(np.logical_not(needs_link), list(map(len, rows)))
    folded.gaps[np.repeat(may_drop_link, np.diff(folded.offsets))] &= ~np.uint16(LINK)
    return folded, np.concatenate(rows)


def _first_rows_of_entries(keys: pa.Array, patterns: Array, categories: pa.Array) -> Array:
    """Gives for each row the first one that has the same key, pattern and category.

    Nearly every key has a hash of its own, which spares comparing it with the others.
    """
    hashes = string_hashes(keys)
    order = np.argsort(hashes)
    repeats = np.flatnonzero(np.diff(hashes.take(order)) == 0)
    shared = distinct(np.concatenate([order.take(repeats), order.take(repeats + 1)]))
    parts = (keys.take(shared), pa.array(patterns.take(shared)).cast(pa.string()), categories.take(shared))
    numbers, _ = encode(pc.binary_join_element_wise(*parts, "\t"))
    first_rows = np.arange(len(keys))
    first_rows[shared] = shared.take(first_appearances(numbers)).take(numbers)
    return first_rows


def _variant_patterns(folded: Folded) -> Array:
    """Gives a number that differs between Amelie and Amélie. A table that has both keeps each for its own texts."""
    positions = np.flatnonzero(folded.gaps & VARIANT)
    owners = np.searchsorted(folded.offsets, positions, side="right") - 1
    patterns = np.zeros(len(folded.offsets) - 1, np.int64)
    np.bitwise_xor.at(patterns, owners, 1 << (positions - folded.offsets[owners]) % 62)
    return patterns


def _joined(first: Folded, second: Folded) -> Folded:
    offsets = np.concatenate([first.offsets, second.offsets[1:] + len(first.letters)])
    return Folded(np.concatenate([first.letters, second.letters]), np.concatenate([first.gaps, second.gaps]), offsets)


def _taken(folded: Folded, indices: Array) -> Folded:
    lengths = np.diff(folded.offsets)[indices]
    positions = ranges(folded.offsets[indices], lengths)
    return Folded(folded.letters[positions], folded.gaps[positions], offsets_of(lengths))


def _first_where(wanted: Array, groups: Array, default: Array) -> Array:
    """Gives for each group its first wanted row, or else its default one."""
    rows = np.flatnonzero(wanted)
    wanted_groups, firsts = np.unique(groups[rows], return_index=True)
    chosen = default.copy()
    chosen[wanted_groups] = rows[firsts]
    return chosen


def _dictionary_words(folded: Folded, keys: pa.Array) -> pa.Array:
    """Gives the words that the analyzer must know.

    It sees only runs of Chinese. So these are the Chinese keywords, and the first and last runs of the others.
    """
    han = folded.letters & KIND == HAN
    continues_run = han & np.roll(han, 1) & (folded.gaps & EDGE == 0)
    run_numbers = np.cumsum(~continues_run, dtype=np.int32)
    run_starts = np.flatnonzero(~continues_run)
    run_ends = np.append(run_starts[1:], len(han))
    starts = folded.offsets[:-1]
    ends = folded.offsets[1:]
    first_runs = run_numbers[starts] - 1
    last_runs = run_numbers[ends - 1] - 1
    broken = first_runs != last_runs
    outer = distinct(np.concatenate([first_runs[broken], last_runs[broken]]))
    outer = outer[run_ends[outer] - run_starts[outer] > 1]
    run_lengths = run_ends[outer] - run_starts[outer]
    positions = ranges(run_starts[outer], run_lengths)
    runs = as_strings(Folded(folded.letters[positions], folded.gaps[positions], offsets_of(run_lengths)))
    lengths = ends - starts
    is_whole = (_letters_of_script(folded, HAN) == lengths) & (lengths > 1)
    return pa.concat_arrays([keys.filter(is_whole), runs])
