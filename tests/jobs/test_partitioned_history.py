"""The partition values in use are part of a file's identity."""

import gzip
from pathlib import Path

import pytest

from beam_pipeline import PipelineError
from beam_pipeline.transforms.history.merging import History
from beam_pipeline.transforms.results.forget import Forgetter
from tests.support.running import in_process, rows, write

LINE = "u1\x01跑男\n"


def tag(output, *words):
    notes = in_process("--keywords=k.tsv", "--user_field=1", "--text_field=2", f"--output={output}", *words)
    return sum(row["records"] for row in rows("profiles", output)), notes


def test_equal_days_both_count_and_the_same_day_does_not(here):
    for day in (1, 2, 3):
        write(f"t/dt=2026-10-0{day}/000000_0", LINE)
    write("copy/dt=2026-10-02/000000_0.gz", gzip.compress(LINE.encode()))
    # The state of a run that did not use the folder is like that of an older release.
    assert tag("first", "--input=t/dt=2026-10-01")[0] == 1
    records, notes = tag("all", "--input=t", "--input=copy", "--time_field=dt", "--merge_with=first")
    assert records == 3
    assert "Left out 1 input file(s) already counted" in notes
    assert "Left out 1 file(s) that repeat" in notes
    assert tag("second", "--input=copy", "--time_field=dt")[0] == 1
    assert len(History(["first", "second"], "x").runs) == 2
    assert [run.folder for run in History(["first", "second", "all"], "x").runs] == ["all"]

    write("t/dt=2026-10-04/000000_0", LINE)
    assert tag("later", "--input=t/dt=2026-10-0[24]", "--time_field=dt", "--merge_with=second")[0] == 2
    with pytest.raises(PipelineError, match="partly overlap"):
        History(["all", "later"], "x")


def test_a_half_line_is_replaced_only_in_its_own_day(here):
    for day in (1, 2):
        write(f"t/dt=2026-10-0{day}/a", LINE + LINE[:-2])
    assert tag("first", "--input=t", "--time_field=dt")[0] == 4
    Path("t/dt=2026-10-02/a").write_bytes(LINE.encode() * 3)
    assert tag("grown", "--input=t", "--time_field=dt", "--merge_with=first")[0] == 5


def test_folders_that_a_column_overrides_do_not_tell_files_apart(here):
    for day in (1, 2):
        write(f"t/dt=2026-10-0{day}/a.tsv", "user\ttext\tdt\nu1\t跑男\t2026-10-09\n")
    assert tag("out", "--input=t", "--time_field=dt")[0] == 1


def test_a_day_is_still_known_once_a_user_is_forgotten_from_its_path(here):
    for day in (1, 2):
        write(f"t/dt=2026-10-0{day}/who=alice/a", LINE)
    flags = ("--user_field=who", "--time_field=dt")
    assert tag("first", "--input=t/dt=2026-10-01", *flags)[0] == 1
    Forgetter(str(here / "first"), ["alice"], ["alice"]).forget()
    assert b"alice" not in Path("first/state/manifest.json").read_bytes()
    assert tag("second", "--input=t", "--merge_with=first", *flags)[0] == 1
