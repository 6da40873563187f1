"""What may be a title in a path, once episode numbers, resolutions, codecs and release groups are gone."""

from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, encode, mask_of, offsets_of, ranges
from beam_pipeline.transforms.tagging.selection import KNOWN_EXTENSIONS

_MOST_SLASHES = 12  # In one pair of brackets.
_BRACKETS = r"\[\]【】()（）《》{}★☆|｜丨│┃"
_NUMBER = "[0-9零〇一二两三四五六七八九十百]+"
_TWO_LANGUAGES = "(?:[国國][粤粵英日韩台]|[粤粵][国國]|中[英日韩法俄泰]|[简簡繁]{2})[英日韩粤]?"
_LATIN_MARKS = (
    r"s\d{1,2}(?: ?ep?\d+)?|ep? ?\d+|vol ?\d+|(?:season|part|episode|disc|cd) ?\d+|\d+(?:st|nd|rd|th) season|v\d"
    r"|(?:[hb]d)?\d{3,4}[pi]|\d{3,4}x\d{3,4}|[248]k\w*|[xh] ?26[456]|hevc|avc|av1|xvid|divx|\d+ ?bits?|hdr|\d+fps"
    r"|aac\w*|flac\w*|ac3|dts|ddp?\d|opus|mp[34]|mkv|rmvb|avi|ass\w?\d?|srt\w?\d?|pgs"
    r"|web ?-?(?:dl|rip)|(?:bd|dvd|hd|tv|br) ?-?rip|blu ?-?ray|hdtv|remux|bd|dvd|uhd|hd|ova\d*|oad|ncop|nced"
    r"|dv|hq|imax|complete|extended|repack|proper|dolby|atmos|ch[st]|jp[st]c|big5|gb|baha|b-global|bili(?:bili)?|abema|viutv|amzn|nf|cr"
    r"|(?:tmdb|tvdb|imdb|anidb)(?:id)?"
)
_CHINESE_MARKS = (
    rf"[第全共] ?{_NUMBER}(?:[-~至到]{_NUMBER})? ?[季集期部话話回章]|\d+(?:[-~]\d+)? ?[集期话話季帧]| {_NUMBER}期"
    rf"|(?:已|持续)?更(?:新?[至到]|新[中完]|新? ?\d)|连载中|已?完[结結]|最[终終]季|全集|全季|合集|大结局|[未无]删减"
    "|(?:完整|修复|重制|导演剪辑|加长|珍藏|收藏|会员|加更|纯享|原声|配音|普通话|卫视)版"
    r"|高清|超清|蓝光|高码|杜比|臻彩|原盘|无水印|(?:豆瓣(?:评分)?|评分)[:：]? ?\d|豆瓣高分"
    rf"|{_TWO_LANGUAGES} ?(?:[双雙三多]?[语語字]|配|音轨|[内內外])"
    "|[国粤韩日英泰]语|[國粵韓]語|[国台]配|中字|中英|[双雙][语語]"
    "|[简簡繁][体體繁日中]|[内內][嵌封]|外[挂掛]|(?:中文|特效|官方)字幕|公众号|附第|附前"
)
# After such a mark, the rest of the piece describes the file too. RE2's \b knows only ASCII words.
_FROM_A_MARK = (
    rf"(?i)(?:\b(?:{_LATIN_MARKS})\b|{_CHINESE_MARKS}| [-–] ?\d|#\d"
    rf"|\b(?:19|20)\d\d(?:[- ]?\d\d){{2}}| (?:19\d\d|20[0-3]\d)\b)"
    rf"[^{_BRACKETS}]*"
)
_BRACKETED_SLASH = r"([\[(（][^\[\]()（）/]*)/([^\[\]()（）]*[\])）])"
_LEADING_GROUP = r"^\s*[\[【][^\]】]*[\]】]"
_ASIDE = r"[\[【(（][^\]】)）]*[\]】)）]"
_NOTE = r"[(（][^)）]*[)）]"
_SITE = (
    r"(?i)(?:^\p{Han}{2,6}[ -]?www\.|\b(?:www\.)?)[a-z0-9-]{2,}\.(?:com|net|org|cn|cc|vip|xyz|top)\b[.@_ -]*"
    r"|\bwww\.[a-z0-9-]+\.[a-z]{2,4}\b|@[^ .\[\]【】]+$"
)
_LEADING_NOISE = (
    r"(?i)^(?:(?:高清|超清|蓝光|[国粤]语|[韩日美英泰港台]剧|国产剧|电视剧|综艺|电影|[248]k)[ :：-]+"
    r"|(?:\d{1,3}[ 、]+|20(?:1[5-9]|2\d)[ -]+)(\p{Han}))+"
)
_EDGES = r"^[^\pL\pN「]+|(?:[ \-~]+(?:\d{1,3}|0\d+|[3-9]\d{3}|\d{5,})(?:[-~]\d{1,4})?)*[^\pL\pN!?！？」]*$"
_TRANSLATION_FOLLOWS = r"(\p{Han}{2}[!?！？]?) ?([A-Za-z]{2,}[,:!]? [A-Za-z]{2})"
_HAS_WORD = r"[A-Za-z]{3}|[^\x00-\x{2fff}]{2}"
_NOT_A_TITLE = (
    r"(?i)字幕|新番|招募|汉化|漢化|检索|檢索|[仅僅]限|年[龄齡]限制|\bwww\b|https?:"
    r"|^[0-9a-f-]{8,}$|^[\d -]+(?:fin|end|sp)$"
    rf"|^(?:\w+[- ])?(?:raws|subs?|fansub)$|^{_TWO_LANGUAGES}[语字]?$|^(?:season|specials?|extras?|samples?|episode)$"
    "|^(?:home|users?|data|mnt|media|tmp|var|apps?|share|public|files?|docs?|documents|downloads?|desktop|backup"
    "|videos?|movies?|music|photos?|pictures"
    r"|(?:img|dsc|vid|mvi|pxl|dji|track|clip|screen ?(?:shots?|recording))[\d ]*|微信(?:图片|视频)|录屏|截图"
    "|covers?|posters?|trailers?|featurettes?|ost|剧照|封面|原声带"
    "|images?|dcim|anime|end|fin|web|new folder|untitled|tv shows"
    "|(?:我的|新建)?(?:下载|视频|电影|电视剧|音乐|图片|照片|相册|文档|资源|资料|文件|文件夹)|桌面|备份|副本|网盘|工作|学习"
    "|来自.?分享|动漫|动画|综艺|纪录片|[韩日美英泰港台网短]剧|国产剧|剧场版|劇場版"
    "|正片|花絮|预告片?|先导片|加更|番外篇?|特[别別]篇|彩蛋|纯享|海报|修正|[上中下][集部篇])$"
)
_STARTS_WITH_EPISODE = r"(?i)^(?:s\d+)?(?:ep?|第)?\d{1,3}(?:\D|$)|^(?:19|20)\d\d[-.]?\d\d[-.]?\d\d"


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
    stems = _replace(stems, _SITE, " ")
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
    owners = np.concatenate(all_owners)
    order = np.argsort(owners, kind="stable")
    return owners[order], pa.concat_arrays(all_phrases).take(order)


def _pieces(stems: pa.Array, are_parted: pa.Array) -> tuple[Array, pa.Array]:
    """In a name whose translations are parted already, Latin words that follow Chinese ones are of the same title."""
    spaced = _replace(_replace(stems, r"[._\pZ\pC]+", " "), _LEADING_NOISE, r"\1")
    spaced = pc.if_else(are_parted, spaced, _replace(spaced, _TRANSLATION_FOLLOWS, r"\1|\2"))
    lists = pc.split_pattern(_replace(spaced, f"{_FROM_A_MARK}|[{_BRACKETS}]| [-–] ", "|"), "|")
    ids, pieces = encode(lists.flatten())
    pieces = _replace(pieces, _EDGES, "")
    kept = np.flatnonzero(may_be_titles(pieces)[ids])
    return lists.value_parent_indices().to_numpy()[kept], pieces.take(ids[kept])


def may_be_titles(phrases: pa.Array) -> Array:
    has_word = mask_of(pc.match_substring_regex(phrases, _HAS_WORD))
    is_noise = mask_of(pc.match_substring_regex(phrases, _NOT_A_TITLE))
    is_short = mask_of(pc.less_equal(pc.utf8_length(phrases), limits.KEYWORD_CHARACTERS // 2))
    return has_word & ~is_noise & is_short


def _replace(values: pa.Array, pattern: str, replacement: str) -> pa.Array:
    """Most values do not match, and finding that out is quicker than replacing nothing."""
    matching = pc.match_substring_regex(values, pattern)
    return pc.replace_with_mask(
        values, matching, pc.replace_substring_regex(values.filter(matching), pattern, replacement)
    )
