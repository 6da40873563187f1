"""Which records may be tagged at all. The others are untagged, not lost."""

import difflib
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import mask_of
from beam_pipeline.transforms.core.batches import LEFT_OUT, OTHER_EXTENSION, OUTSIDE_PERIOD
from beam_pipeline.transforms.core.queries import with_columns
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.times import TimeParser

EXTENSION_GROUPS = {
    "video": "3gp asf avi divx f4v flv m2ts m3u8 m4v mkv mov mp4 mpeg mpg mts ogv rm rmvb ts vob webm wmv",
    "audio": "aac aiff amr ape flac m4a mp3 ogg opus wav wma",
    "image": "bmp gif heic jpeg jpg png psd tif tiff webp",
    "document": "azw3 csv doc docx epub md mobi pdf ppt pptx rtf txt wps xls xlsx",
    "subtitle": "ass srt ssa sub vtt",
    "archive": "7z gz iso rar tar zip",
}
KNOWN_EXTENSIONS = frozenset(" ".join([*EXTENSION_GROUPS.values(), "apk exe htm html nfo torrent"]).split())


@dataclass(frozen=True)
class Selection:
    since: int | None = None  # In milliseconds. It is inside the period, and `until` is not.
    until: int | None = None
    extensions: tuple[str, ...] = ()

    @classmethod
    def of(cls, since: str | None, until: str | None, extensions: str | None, timezone: str) -> "Selection":
        start = _instant(since, "`since`", timezone)
        end = _instant(until, "`until`", timezone)
        if start is not None and end is not None and start >= end:
            raise PipelineError("`since` must be before `until`, which is itself left out of the period.")
        return cls(start, end, _extensions_in(extensions or ""))

    @property
    def period(self) -> str:
        return f"{self.since}..{self.until}"

    def mark(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Fills in the column LEFT_OUT, unless every record may be tagged."""
        if self == Selection():
            return batch
        reasons = np.zeros(len(batch), np.int8)
        if self.extensions:
            ending = rf"(?i)\.(?:{'|'.join(map(re.escape, self.extensions))})(?:[?#][^/]*|\?.*)?\s*$"
            reasons[~mask_of(pc.match_substring_regex(batch["text"], ending))] = OTHER_EXTENSION
        for compare, instant in ((pc.greater_equal, self.since), (pc.less, self.until)):
            if instant is not None:
                reasons[~mask_of(compare(batch["time"].cast(pa.int64()), instant))] = OUTSIDE_PERIOD
        left_out = pa.array(reasons, mask=reasons == 0)
        if LEFT_OUT in batch.schema.names:  # The reader has applied `where`.
            left_out = pc.coalesce(batch[LEFT_OUT], left_out)
        return with_columns(batch, **{LEFT_OUT: left_out})


def _extensions_in(setting: str) -> tuple[str, ...]:
    """Gives the sorted extensions that a list of extensions and groups stands for."""
    names = [name.lstrip("*.") for name in re.split(r"[,，;\s]+", setting.lower()) if name]
    extensions: set[str] = set()
    for name in names:
        if name in EXTENSION_GROUPS:
            extensions.update(EXTENSION_GROUPS[name].split())
            continue
        is_misspelt_group = difflib.get_close_matches(name, EXTENSION_GROUPS, n=1, cutoff=0.8)
        if is_misspelt_group or not re.fullmatch(r"[a-z0-9.]{1,7}", name):
            raise PipelineError(f"`extensions` takes a list such as mp4,mkv, or {', '.join(EXTENSION_GROUPS)}.")
        extensions.add(name)
    return tuple(sorted(extensions))


def _instant(text: str | None, flag: str, timezone: str) -> int | None:
    instant = TimeParser(timezone).instant(text, flag) if text else None
    if text and instant is None:
        raise PipelineError(f"{flag} takes a time such as 2026-10-01 or '2026-10-01 08:00', not {text!r}.")
    return instant
