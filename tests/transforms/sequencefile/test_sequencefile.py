import csv
import gzip
import io
import json
import shutil
import zlib

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_pipeline import PipelineError
from beam_pipeline.transforms.core.arrays import Spans
from beam_pipeline.transforms.sequencefile.codecs import CODEC_CLASSES
from beam_pipeline.transforms.sequencefile.header import Header
from beam_pipeline.transforms.sequencefile.reader import SequenceFileReader
from beam_pipeline.transforms.sequencefile.varint import DamageError, decode_lengths, decode_varint, encode_varint
from beam_pipeline.transforms.sequencefile.writables import (
    STRING_TUPLE,
    TEXT,
    WRITABLES,
    decode_tuples,
    encode_numbers,
    encode_texts,
    encode_tuples,
    java_class_of,
    writable,
)
from beam_pipeline.transforms.sequencefile.writer import Compression, SequenceFileWriter
from tests.support.examples import examples
from tests.support.running import cli, json_lines, write
from tests.support.servers import run
from tests.support.tools import DATA, java

HADOOP = DATA / "hadoop"
MANIFEST = list(csv.DictReader((HADOOP / "MANIFEST.tsv").read_text().splitlines(), delimiter="\t"))
COMPRESSIONS = ["none", *CODEC_CLASSES, *(f"record:{codec}" for codec in CODEC_CLASSES)]
VALUES = {
    "Text": st.text(),
    "Bytes": st.binary(),
    "Int": st.integers(-(2**31), 2**31 - 1),
    "Long": st.integers(-(2**63), 2**63 - 1),
    "VInt": st.integers(-(2**31), 2**31 - 1),
    "VLong": st.integers(-(2**63), 2**63 - 1),
    "Float": st.floats(width=32, allow_nan=False),
    "Double": st.floats(allow_nan=False),
    "Boolean": st.booleans(),
    "Null": st.none(),
    "StringTuple": st.lists(st.text(max_size=5), max_size=4),
    "com.example.Own": st.binary(),
}


def written(pairs, compression="none", classes=("Text", "Text"), run_bytes=None, metadata=None):
    sink, classes = io.BytesIO(), list(map(java_class_of, classes))
    writer = SequenceFileWriter(sink, *classes, Compression.parse(compression), metadata, run_bytes)
    for pair in pairs:
        writer.append(*(writable(java_class).encode(part) for java_class, part in zip(classes, pair, strict=True)))
    writer.finish()
    return sink.getvalue()


def pairs_in(data, step=None):
    reader, step = SequenceFileReader(io.BytesIO(data), "f.seq"), step or len(data)
    return [pair for start in range(0, len(data), step) for pair in reader.pairs(start, start + step)]


def expected_of(entry):
    data = (HADOOP / entry["expected"]).read_bytes()
    return json_lines(gzip.decompress(data) if entry["expected"].endswith(".gz") else data)


@pytest.mark.parametrize("entry", MANIFEST, ids=lambda entry: entry["file"])
def test_hadoops_files_whole_and_in_splits(entry):
    data = (HADOOP / entry["file"]).read_bytes()
    expected = [
        tuple(bytes.fromhex(part["hex"]) if isinstance(part, dict) else part for part in row.values())
        for row in expected_of(entry)
    ]
    for step in (None, 1000, 131):
        assert pairs_in(data, step) == expected


def test_dump_prints_every_file_as_expected():
    printed = cli("dump", *(HADOOP / entry["file"] for entry in MANIFEST)).stdout
    assert list(map(json.loads, printed.splitlines())) == [row for entry in MANIFEST for row in expected_of(entry)]


def test_dump_counts_limits_and_imitates_seqdumper(here):
    write("a.seq", written([("/a", ["面", "x"]), ("/b", [])], classes=("Text", "StringTuple")))
    write("empty.seq", b"")
    assert cli("dump", "--count", "a.seq", "empty.seq").stdout == "2\n"
    assert cli("dump", "a.seq", "--limit=1", "--format=text").stdout.splitlines()[1:] == [
        "Key class: class org.apache.hadoop.io.Text Value Class: class org.apache.mahout.common.StringTuple",
        "Max Items to dump: 1",
        "Key: /a: Value: [面, x]",
        "Count: 1",
    ]


def test_a_mapfile_folder_gives_its_data_only(here):
    write("map/index", written([("a", 1)], classes=("Text", "Long")))
    shutil.copy(HADOOP / "metadata_none.seq", "map/data")
    assert cli("dump", "--count", "map").stdout == "70\n"


@settings(max_examples=examples(120))
@given(st.sampled_from(COMPRESSIONS), st.sampled_from(list(VALUES)), st.sampled_from(list(VALUES)), st.data())
def test_round_trips_at_every_split_point(compression, key_class, value_class, data):
    pairs = data.draw(st.lists(st.tuples(VALUES[key_class], VALUES[value_class]), max_size=8))
    content = written(pairs, compression, (key_class, value_class), run_bytes=30, metadata={"来源": "x"})
    assert Header.read(io.BytesIO(content)).metadata == {"来源": "x"}
    assert pairs_in(content) == pairs_in(content, 1) == pairs


@given(st.lists(st.integers(0, 2**31 - 1) | st.integers(120, 300) | st.just(0x8F8F)))
def test_lengths_decode_together_as_they_do_alone(lengths):
    assert decode_lengths(b"".join(map(encode_varint, lengths))).tolist() == lengths
    assert [decode_varint(encode_varint(length))[0] for length in lengths] == lengths


@settings(max_examples=examples(30))
@given(st.sampled_from(COMPRESSIONS), st.lists(st.tuples(st.text(max_size=9), st.text(max_size=9)), max_size=5))
def test_a_cut_is_an_error_unless_it_falls_between_records(compression, pairs):
    content = written(pairs, compression, run_bytes=1)
    whole = [len(written(pairs[:count], compression, run_bytes=1)) for count in range(len(pairs) + 1)]
    for size in range(1, len(content)):
        if size in whole or (size - 20 in whole and (size - 20 > whole[0] or Compression.parse(compression).blocks)):
            assert pairs_in(content[:size]) == pairs[: sum(end <= size for end in whole[1:])]
        else:
            for step in (None, 7):
                with pytest.raises(PipelineError, match=r"f\.seq cannot be read at offset \d+: .*cut short"):
                    pairs_in(content[:size], step)


def header_size(content):
    Header.read(stream := io.BytesIO(content))
    return stream.tell()


@pytest.mark.parametrize("compression", ["none", "zlib"])
def test_a_broken_sync_mark_is_noticed_whichever_split_has_it(compression):
    content = bytearray(written([("k", "v")] * 3, compression, run_bytes=1))
    content[content.rindex(b"\xff" * 4) + 9] ^= 1
    for step in (None, 1):
        with pytest.raises(PipelineError, match="sync mark is corrupt"):
            pairs_in(bytes(content), step)


def test_absurd_lengths_corrupt_streams_and_bombs():
    plain, blocks = written([("k", "v")]), written([("k", "v" * 500)], "zlib")
    bomb = zlib.compress(bytes(40 << 20))
    damaged = {
        "2,147,483,647 bytes": plain[: header_size(plain)] + b"\x7f\xff\xff\xff" + bytes(9),
        "a length in a block": blocks[: header_size(blocks) + 21] + encode_varint(2**40),
        "zlib data is corrupt": blocks[:-6] + bytes(6),
        "more than the limit": written([], "record") + (len(bomb) + 1).to_bytes(4) + (1).to_bytes(4) + b"\0" + bomb,
        "does not have the size": plain[:-2] + b"\x05v",
        "RCFile": written([], classes=("org.apache.hadoop.hive.ql.io.RCFile$KeyBuffer", TEXT)),
        "not a SequenceFile": b"user\ttext\n",
    }
    for cause, content in damaged.items():
        with pytest.raises(PipelineError, match=rf"f\.seq cannot be read at offset \d+: .*{cause}"):
            pairs_in(content)


def test_hadoops_own_reader_reads_all_that_we_write(here):
    documents = [(f"/文档{n}", ["词", f"w{n}", "😀"] * (n % 9)) for n in range(400)] + [("/big", ["长" * 200_000])]
    numbers = {"Int": -5, "Long": 2**40, "VInt": 300, "VLong": -(2**40), "Float": 0.5, "Double": 0.1, "Boolean": True}
    files = {  # without libhadoop, Hadoop has no zstd
        f"{compression.replace(':', '-')}.seq": (documents, compression, ("Text", "StringTuple"))
        for compression in COMPRESSIONS
        if "zstd" not in compression
    }
    files |= {f"{name}.seq": ([(value, None)], "record:snappy", (name, "Null")) for name, value in numbers.items()}
    for name, arguments in files.items():
        write(name, written(*arguments, run_bytes=2000))
    expected = [{"key": key, "value": value} for pairs, _, _ in files.values() for key, value in pairs]
    assert json_lines(run(java("hadoop", "SeqDump", *files))) == expected
    assert json_lines(run(java("hadoop", "SeqDump", "--split", 9001, *files))) == expected


def test_tokens_of_every_length_class_are_encoded_as_texts():
    tokens = ["x" * length for length in (0, 1, 127, 128, 255, 256, 65_535, 65_536, 1 << 24)]
    lists = [tokens, [], ["剧"], ["x" * 128] * 50]
    assert encode_tuples(pa.array(lists)) == list(map(WRITABLES[STRING_TUPLE].encode, lists))
    assert decode_tuples(Spans.of(encode_tuples(pa.array(lists)))).cast(pa.list_(pa.string())).to_pylist() == lists


@given(st.lists(st.binary(max_size=3), max_size=3), st.integers(0, 20), st.binary(max_size=2))
def test_a_damaged_tuple_is_refused_alike_alone_and_in_a_batch(tokens, at, junk):
    sound = WRITABLES[STRING_TUPLE].encode(tokens)
    damaged = sound[:at] + junk + sound[at + 1 :]
    try:
        expected = [one.encode() if isinstance(one, str) else one for one in WRITABLES[STRING_TUPLE].decode(damaged)]
    except DamageError:
        with pytest.raises(DamageError):
            decode_tuples(Spans.of([sound, damaged]))
    else:
        assert decode_tuples(Spans.of([sound, damaged])).to_pylist() == [tokens, expected]


@pytest.mark.parametrize("compression", ["none", "zlib", "record:zlib"])
@pytest.mark.parametrize("kind", ["Int", "Long", "Double"])
def test_columns_are_written_as_their_pairs_are(compression, kind):
    pairs = [("剧" * size, 7 - size**3) for size in range(100)]
    texts, numbers = map(list, zip(*pairs, strict=True))
    sink, classes = io.BytesIO(), (TEXT, java_class_of(kind))
    writer = SequenceFileWriter(sink, *classes, Compression.parse(compression), run_bytes=500)
    writer.append(writable(TEXT).encode(texts[0]), writable(classes[1]).encode(numbers[0]))
    for rows in (slice(1, 1), slice(1, 60), slice(60, None)):
        writer.extend(encode_texts(pa.array(texts)[rows]), encode_numbers(np.array(numbers)[rows], kind))
    writer.finish()
    assert pairs_in(sink.getvalue(), step=300) == pairs_in(written(pairs, compression, classes))
