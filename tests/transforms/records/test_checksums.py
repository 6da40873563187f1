"""A flipped byte never changes a row in silence."""

import bz2
import gzip
import lzma
import random
import zipfile

import pytest
import zstandard

from beam_pipeline import PipelineError
from beam_pipeline.transforms.results.result import Result
from tests.support.files import parquet, sequence_file, tarred, workbook, zipped
from tests.support.running import TAG, in_process, log_text, read, write

TEXTS = [f"第{n}个名字 {n * n}" for n in range(60)]
LINES = "\n".join(TEXTS).encode()
CHECKSUMMED = {
    "a.parquet": parquet(TEXTS),
    **{f"{codec}.seq": sequence_file(TEXTS, codec) for codec in ("zstd", "zlib", "gzip", "bzip2")},
    "a.gz": gzip.compress(LINES),
    "a.bz2": bz2.compress(LINES),
    "a.xz": lzma.compress(LINES),
    "a.zst": zstandard.ZstdCompressor(write_checksum=True).compress(LINES),
    "a.zip": zipped({"a.txt": LINES}),
    "a.tar.gz": tarred({"a.txt": LINES}, "gz"),
    "a.xlsx": workbook({"a": [["text"], *([text] for text in TEXTS)]}),
}


def with_flips(data, count=150):
    chance = random.Random(1)
    for at in chance.sample(range(len(data)), min(count, len(data))):
        yield data[:at] + bytes([data[at] ^ chance.choice([1, 16, 128, 255])]) + data[at + 1 :]


@pytest.mark.parametrize("name", CHECKSUMMED)
def test_a_flipped_byte_changes_no_row_or_is_named(here, name):
    for damaged in with_flips(CHECKSUMMED[name]):
        try:
            records, rejects = read(write(name, damaged))
        except PipelineError as error:
            assert name in str(error)
        else:
            assert ([record.text for record in records], rejects) == (TEXTS, [])


def test_a_flipped_byte_in_the_state_or_under_hadoops_checksums(here):
    write("log.tsv", log_text(50))
    in_process(*TAG)
    for path in [here / "out/state/manifest.json", here / "out/state/part-00000.parquet"]:
        for damaged in with_flips(sound := path.read_bytes()):
            with pytest.raises(PipelineError, match=path.name):
                [part.counts() for part in Result.open(str(write(path, damaged).parents[1])).state.parts]
        write(path, sound)
    write(
        ".a.txt.crc",
        b"crc\0\0\0\2\0"
        + b"".join(zipfile.crc32(LINES[at : at + 512]).to_bytes(4) for at in range(0, len(LINES), 512)),
    )
    assert len(read(write("a.txt", LINES), shares=3)[0]) == 60
    with pytest.raises(PipelineError, match="Hadoop's checksums"):
        read(write("a.txt", LINES.replace(b"2500", b"2501")))
