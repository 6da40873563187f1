"""A merge knows the files that it has counted, and stops where it cannot be sure."""

import gzip
import os
import random
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline import PipelineError
from beam_pipeline.transforms.core.arrays import string_hashes
from beam_pipeline.transforms.records.fingerprints import RangeChecksum
from beam_pipeline.transforms.results.result import Result
from tests.jobs.test_history import log_of
from tests.support.running import forget, in_process, rows, write

LINE = "u1\x01跑男\n"


def records(output, *words):
    in_process("--keywords=k.tsv", "--user_field=1", "--text_field=2", f"--output={output}", *words)
    return sum(row["records"] for row in rows("profiles", output))


def stops(problem, *words):
    with pytest.raises(PipelineError, match=f"{problem}.*`incremental`"):
        records("stopped", *words)


@given(st.binary(), st.binary(max_size=3000))
def test_the_checksums_of_pieces_are_joined(first, second):
    assert RangeChecksum("", 0, len(second), zlib.crc32(second)).after(zlib.crc32(first)) == zlib.crc32(first + second)


def test_the_hash_that_stored_buckets_and_forgotten_users_rely_on_stays():
    assert string_hashes(pa.array(["u0007", "张三"])).tolist() == [9641309890984415219, 1891968440669741805]


def test_equal_days_both_count_and_the_same_day_does_not(here):
    for day in (1, 2, 3):
        write(f"t/dt=2026-10-0{day}/000000_0", LINE)
    write("copy/dt=2026-10-02/000000_0.gz", gzip.compress(LINE.encode()))
    timed = "--time_field=dt"
    assert records("first", "--input=t/dt=2026-10-01", timed) == 1
    assert records("all", "--input=t", "--input=copy", timed, "--merge_with=first") == 3
    assert records("second", "--input=copy", timed) == 1
    assert records("merged", "--merge_with=first", "--merge_with=second", "--merge_with=all") == 3
    write("t/dt=2026-10-04/000000_0", LINE)
    assert records("later", "--input=t/dt=2026-10-0[24]", timed, "--merge_with=second") == 2
    stops("partly overlap", "--merge_with=all", "--merge_with=later")


def test_rows_with_no_times_of_their_own_are_no_copies(here):
    write("t/dt=2026-10-01/hour=8/0", LINE)
    write("t/dt=2026-10-01/hour=9/0", LINE + "u2\x01跑男\n")
    assert records("plain", "--input=t", "--time_field=dt") == 3
    records("first", "--input=t/*/hour=8", "--time_field=dt")
    assert records("merged", "--input=t", "--time_field=dt", "--merge_with=first") == 3
    write("d1/l.tsv", LINE)
    write("d2/l.tsv", LINE * 2)
    records("one", "--input=d1")
    stops("may be another log", "--input=d2", "--merge_with=one")


def test_folders_that_a_column_overrides_do_not_tell_files_apart(here):
    for day in (1, 2):
        write(f"t/dt=2026-10-0{day}/a.tsv", "user\ttext\tdt\nu1\t跑男\t2026-10-09\n")
    assert records("out", "--input=t", "--time_field=dt") == 1


@pytest.mark.parametrize("count", [3, 4000])
def test_only_the_longest_of_overlapping_inputs_is_read(here, count):
    text = log_of([1, 2], count=count).replace("报告", "跑男").encode()
    write("logs/half.tsv.gz", gzip.compress(text[: len(text) // 2]))
    for name, data in {"a": text, "copy": text, "most": text[:-9]}.items():
        write(f"logs/{name}.tsv", data)
    assert records("out", "--input=logs", "--time_field=3") == 2 * count


def test_files_that_differ_only_in_the_middle_both_count(here):
    chance = random.Random(0)
    lines = [f"u{number % 9}\t/{chance.getrandbits(99)}/跑男.mp4\t2026-10-01\n" for number in range(30_000)]
    data = write("a.tsv", "".join(lines)).read_bytes()
    lines[15_000] = "v" + lines[15_000][1:]
    write("b.tsv", "".join(lines))
    write("c.tsv", data)
    timed = "--time_field=3"
    records("a", "--input=a.tsv", timed)
    assert Result.open("a").manifest.inputs[0].checksum == zlib.crc32(data)
    assert records("b", "--input=[bc].tsv", timed, "--merge_with=a") == 60_000
    assert records("plain", "--input=[abc].tsv", timed) == 60_000
    grown = write("a.tsv", data + "".join(lines[:9]).encode()).read_bytes()
    assert records("grown", "--input=a.tsv", timed, "--merge_with=a") == 30_009
    assert Result.open("grown").manifest.inputs[-1].checksum == zlib.crc32(grown)


def test_a_log_that_has_grown_from_half_a_line_stops_the_run(here):
    write("a.tsv", "u1\t跑男\nu2\t跑男")
    records("first", "--input=a.tsv")
    write("a.tsv", "u1\t跑男\nu2\t跑男\nu3\t跑男\n")
    assert records("whole", "--input=a.tsv", "--merge_with=first") == 3
    write("a.tsv", "u1\t跑男\nu2\t跑男第二季\n")
    stops("middle of a line", "--input=a.tsv", "--merge_with=first")


def test_a_compacted_partition_stops_the_run(here):
    os.makedirs("t/dt=1")
    for name, users in {"a": ["u"], "b": ["v"]}.items():
        pq.write_table(pa.table({"user": users, "text": ["跑男"]}), f"t/dt=1/{name}.parquet")
    records("first", "--input=t")
    for path in Path("t/dt=1").iterdir():
        path.unlink()
    pq.write_table(pa.table({"user": ["u", "v"], "text": ["跑男"] * 2}), "t/dt=1/c.parquet")
    stops("which is gone", "--input=t", "--merge_with=first")
    records("second", "--input=t")
    stops("which is gone", "--merge_with=first", "--merge_with=second")


def test_a_counted_file_is_not_taken_as_read_with_other_flags(here):
    write("a.tsv", "u\tRunning Man\nv\t跑男\n".encode("gbk"))
    records("first", "--input=a.tsv")
    stops("other flags", "--input=a.tsv", "--encoding=gbk", "--merge_with=first")


def test_a_day_is_still_known_once_a_user_is_forgotten_from_its_path(here):
    for day, user in ((1, "alice"), (2, "alice"), (2, "bob")):
        write(f"t/dt=2026-10-0{day}/who={user}/a", LINE)
    flags = ("--user_field=who", "--time_field=dt")
    assert records("first", "--input=t/dt=2026-10-01", *flags) == 1
    forget("first", "alice")
    assert b"alice" not in Path("first/state/manifest.json").read_bytes()
    assert records("second", "--input=t", "--merge_with=first", *flags) == 1
