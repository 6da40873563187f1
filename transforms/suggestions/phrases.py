"""What may be a title in a path, once episode numbers, resolutions, codecs and release groups are gone."""

import functools
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, encode, mask_of, offsets_of, ranges
from beam_pipeline.transforms.tagging import descriptors
from beam_pipeline.transforms.tagging.selection import KNOWN_EXTENSIONS

_MOST_SLASHES = 12  # In one pair of brackets.
_BRACKETS = r"\[\]【】()（）《》{}★☆|｜丨│┃"
_DATE = r"(?:19|20)\d\d(?:(?:[- ]?\d\d){2}|[-. ]\d\d?[-., ]\d\d?\b)"
_NUMBERS = (
    rf"\b(?:(?:\d{{3,4}}(?:[pi]|x\d{{3,4}})|[248]k\w*)\b|{_DATE})|s\d\dep?\d"
    r"| [零一二两三四五六七八九十]+期| [-–] ?\d|#\d| (?:19\d\d|20[0-3]\d)\b"
)
_OF_ANY_SIZE = {"#p", "#i", "#k"}  # 3P and 10K are in titles, so _NUMBERS has the sizes that pictures have.
_BRACKETED_SLASH = r"([\[(（][^\[\]()（）/]*)/([^\[\]()（）]*[\])）])"
_LEADING_GROUP = r"^\s*[\[【][^\]】]*[\]】]"
_ASIDE = r"[\[【(（][^\]】)）]*[\]】)）]"
_NOTE = r"[(（][^)）]*[)）]"
_SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何高林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘于蒋蔡余杜叶程苏魏吕丁任沈姚卢姜崔钟谭"
    "陆汪范金石廖贾夏韦付方白邹孟熊秦邱江尹薛闫段雷侯龙史陶黎贺顾毛郝龚邵万钱严武戴莫孔向汤常温康施文牛樊葛邢安齐易乔"
)
_PERSON = rf"[{_SURNAMES}]\p{{Han}}{{1,2}}"
_YEAR_AND_END = r" ?(?:(?:19|20)\d\d)? ?([\[【(（].*)?$"
# The cast follows the title: after the count of episodes, or as names after a bracket, or as a list, or with its label.
_CAST = (
    r"(\p{Han}[^\[【(（]*[\[【(（][全共]?\d+ ?集全?[\]】)）])[ -]*\p{Han}[^\[【(（|]*"
    rf"|(\p{{Han}}[^\[【(（]*[\[【(（][^\]】)）]*[\]】)）]) ?{_PERSON}(?:[ &＆、,，]+\p{{Han}}{{2,4}})*{_YEAR_AND_END}"
    rf"|(\p{{Han}}{{2}}\d*)[ -]+{_PERSON}(?:[ &＆、,，]+{_PERSON})+{_YEAR_AND_END}"
    r"|(?:领衔)?(?:主演|演员|导演)[:：][^\[\]【】()（）|]*|[ -][\p{Han}&＆、]+主演"
)
_EDGES = r"^[^\pL\pN「]+|(?:[ \-~]+(?:\d{1,3}|0\d+|[3-9]\d{3}|\d{5,})(?:[-~]\d{1,4})?)*[^\pL\pN!?！？」]*$"
_TRANSLATION_FOLLOWS = r"(\p{Han}{2}[!?！？]?) ?([A-Za-z]{2,}[,:!]? [A-Za-z]{2})"
_HAS_WORD = r"[A-Za-z]{3}|[^\x00-\x{2fff}]{2}"
_STARTS_WITH_EPISODE = rf"(?i)^(?:s\d+)?(?:ep?|第)?\d{{1,3}}(?:\D|$)|^(?:19|20)\d\d[-.]?\d\d[-.]?\d\d|^{_DATE}"


class _Patterns(NamedTuple):
    """Those that are made of the vocabulary of release words."""

    from_a_mark: str
    site: str
    trailing_group: str
    leading_noise: str
    not_a_title: str


@functools.cache
def _patterns() -> _Patterns:
    rest = f"[^{_BRACKETS}]*"
    short = [word for word in descriptors.words("release") if len(word) == 2 and word.isalpha() and not word.isascii()]
    sure = descriptors.pattern_of(set(descriptors.words("release")).difference(short, _OF_ANY_SIZE))
    # Two characters may meet by chance, as 中英 do in 高中英雄. Inside Chinese text they need a second mark to count.
    doubtful = descriptors.pattern_of(short)
    starts = "".join(sorted({word[0] for word in descriptors.words("release", "after") if not word[0].isascii()}))
    ends_there = rf"(?:$|[{_BRACKETS}]|(?:[^\p{{Han}}{_BRACKETS}]|[{starts}字幕音版篇]){rest})"
    domains = "|".join(descriptors.words("domain"))
    return _Patterns(
        # After a mark, the rest of the piece describes the file too.
        from_a_mark=rf"(?i)(?:{sure}|{_NUMBERS}|(?:^\d+|[ {_BRACKETS}]){doubtful}){rest}|{doubtful}{ends_there}",
        site=(
            rf"(?i)(?:^\p{{Han}}{{2,6}}[ -]?www\.|\b(?:www\.)?)[a-z0-9-]{{2,}}\.(?:{domains})\b[.@_ -]*"
            r"|\bwww\.[a-z0-9-]+\.[a-z]{2,4}\b|@[^ .\[\]【】]+$"
        ),
        trailing_group=rf"([\])])-[A-Za-z0-9@]+$|[ ._-]\p{{Han}}+{descriptors.pattern('group')}[-\w]*$",
        leading_noise=(
            rf"^(?:{descriptors.pattern('lead')}[ :：-]+|(?:\d{{1,3}}[ 、]+|20(?:1[5-9]|2\d)[ -]+)(\p{{Han}}))+"
        ),
        not_a_title=(
            rf"(?i){descriptors.pattern('notice')}|^{descriptors.pattern('no title')}$|https?:"
            r"|^[0-9a-f-]{8,}$|^[\d -]+(?:fin|end|sp)$|^\w+[- ](?:raws|subs?|fansub)$"
        ),
    )


class Phrases(NamedTuple):
    rows: Array  # The text that each is in, in order.
    levels: Array  # Which name of that text's path, from 0.
    phrases: pa.Array
    follow_episode: Array  # Whether it is in a file's name that starts with an episode, as the episode's title is.


def names_in(texts: pa.Array) -> pa.Array:
    """Gives the folders and the file of each path. A slash in brackets, or between spaces, only parts translations."""
    escaped = mask_of(pc.match_substring_regex(texts, "%[0-9A-Fa-f]{2}"))
    decoded = pa.array((unquote(unquote(text)) for text in texts.filter(escaped).to_pylist()), pa.string())
    texts = pc.replace_with_mask(texts, escaped, decoded)
    # Where slashes between spaces part the translations, a bare one in the brackets belongs to the title: Fate/Zero.
    spaced = pc.match_substring(texts, " / ")
    inner = _without_bracketed_slashes(pc.replace_substring(texts.filter(spaced), " / ", " | "), "／")
    texts = _without_bracketed_slashes(pc.replace_with_mask(texts, spaced, inner), "|")
    return pc.split_pattern(pc.replace_substring(texts, "\\", "/"), "/")


def _without_bracketed_slashes(texts: pa.Array, replacement: str) -> pa.Array:
    has_slash = pc.match_substring_regex(texts, _BRACKETED_SLASH)
    slashed = texts.filter(has_slash)
    for _ in range(_MOST_SLASHES):
        slashed = _replace(slashed, _BRACKETED_SLASH, rf"\1{replacement}\2")
    return pc.replace_with_mask(texts, has_slash, slashed)


def phrases_in(texts: pa.Array) -> Phrases:
    """Gives each distinct phrase of each text, where it first stands."""
    paths = names_in(texts)
    name_ids, names = encode(paths.flatten())
    owners, phrases = _phrases_in_names(names)
    phrase_ids, phrases = encode(phrases)
    counts = np.bincount(owners, minlength=len(names))
    places = np.repeat(np.arange(len(name_ids)), counts[name_ids])
    rows = paths.value_parent_indices().to_numpy().astype(np.int64)[places]
    phrase_ids = phrase_ids[ranges(offsets_of(counts)[name_ids], counts[name_ids])]
    _, kept = np.unique(rows << 32 | phrase_ids, return_index=True)
    kept.sort()
    rows = rows[kept]
    places = places[kept]
    path_offsets = paths.offsets.to_numpy()
    levels = places - path_offsets[rows]
    is_file = places == path_offsets[rows + 1] - 1
    is_episode = mask_of(pc.match_substring_regex(names.take(name_ids[places]), _STARTS_WITH_EPISODE))
    return Phrases(rows, levels, phrases.take(phrase_ids[kept]), is_episode & is_file)


def _phrases_in_names(names: pa.Array) -> tuple[Array, pa.Array]:
    """Gives the index of the name that each phrase is in, in order, and the phrases."""
    left = np.flatnonzero(mask_of(pc.match_substring_regex(names, _HAS_WORD)))
    stems = _replace(names.take(left), rf"(?i)\.(?:{'|'.join(sorted(KNOWN_EXTENSIONS))})(?:\?.*)?$", "")
    stems = _replace(stems, "^「([^」]*)」", r"\1|")
    stems = _replace(stems, _patterns().site, " ")
    stems = _replace(stems, _CAST, r"\1\2\3\4\5")
    stems = _replace(stems, _patterns().trailing_group, r"\1")
    stems = _replace(stems, "^[^《]*《([^》]+)》[^《]*$", r"\1")
    # The title stands outside the brackets if anything does; or else in one after the group's; or else in the first.
    all_owners = []
    all_phrases = []
    for unwanted in (_ASIDE, f"{_LEADING_GROUP}|{_NOTE}", None):
        trimmed = _replace(stems, unwanted, "|") if unwanted else stems
        owners, phrases = _pieces(trimmed, pc.match_substring(stems, "|"))
        all_owners.append(left[owners])
        all_phrases.append(phrases)
        without_phrase = np.flatnonzero(np.bincount(owners, minlength=len(stems)) == 0)
        left = left[without_phrase]
        stems = stems.take(without_phrase)
        if not len(stems):
            break
    owners = np.concatenate(all_owners)
    order = np.argsort(owners, kind="stable")
    return owners[order], pa.concat_arrays(all_phrases).take(order)


def _pieces(stems: pa.Array, are_parted: pa.Array) -> tuple[Array, pa.Array]:
    """In a name whose translations are parted already, Latin words that follow Chinese ones are of the same title."""
    spaced = _replace(_replace(stems, r"[._\pZ\pC]+", " "), _patterns().leading_noise, r"\1")
    spaced = pc.if_else(are_parted, spaced, _replace(spaced, _TRANSLATION_FOLLOWS, r"\1|\2"))
    lists = pc.split_pattern(
        pc.replace_substring_regex(spaced, f"{_patterns().from_a_mark}|[{_BRACKETS}]| [-–] ", "|"), "|"
    )
    ids, pieces = encode(lists.flatten())
    pieces = _replace(pieces, _EDGES, "")
    kept = np.flatnonzero(may_be_titles(pieces)[ids])
    return lists.value_parent_indices().to_numpy()[kept], pieces.take(ids[kept])


def may_be_titles(phrases: pa.Array) -> Array:
    has_word = mask_of(pc.match_substring_regex(phrases, _HAS_WORD))
    is_noise = mask_of(pc.match_substring_regex(phrases, _patterns().not_a_title))
    is_short = mask_of(pc.less_equal(pc.utf8_length(phrases), limits.KEYWORD_CHARACTERS // 2))
    return has_word & ~is_noise & is_short


def _replace(values: pa.Array, pattern: str, replacement: str) -> pa.Array:
    """Most values do not match, and finding that out is quicker than replacing nothing."""
    matching = pc.match_substring_regex(values, pattern)
    if not matching.true_count:
        return values
    return pc.replace_with_mask(
        values, matching, pc.replace_substring_regex(values.filter(matching), pattern, replacement)
    )
