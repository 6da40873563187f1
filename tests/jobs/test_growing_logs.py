"""Logs that end in half a line, or that overlap, count as one run over the whole log does."""

import gzip
from dataclasses import replace
from pathlib import Path

import pytest

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.history.merging import History
from beam_pipeline.transforms.history.state import MANIFEST, Manifest
from beam_pipeline.transforms.results.forget import Forgetter
from beam_pipeline.transforms.storage.listing import list_files
from tests.jobs.test_history import FIELDS, log_of, merge, profiles, tag
from tests.support.running import in_process, write


def test_half_lines_are_replaced_after_a_merge_without_input(here):
    line = "u1\t跑男\t2026-10-01 08:30\n"
    starts = {name: log_of([1], seed=name, count=5) for name in "abc"}
    cuts = {"a": -7, "b": 4, "c": -1}  # They leave another time, a reject and a whole record.
    for name, start in starts.items():
        write(f"logs/{name}.tsv", start + line[: cuts[name]])
    write("logs/d.tsv.gz", gzip.compress("u9\t跑男\t2026-10-02".encode()))
    in_process(*FIELDS, "--input=logs", "--output=first")
    assert "u9" in [row["user"] for row in profiles("first")]
    merge("merged", "first")
    for name, start in starts.items():
        write(f"logs/{name}.tsv", start + line + log_of([2], seed=name, count=2))
    write("logs/d.tsv.gz", gzip.compress("u9\t跑男\t2026-10-02 09:00\n".encode()))
    in_process(*FIELDS, "--input=logs", "--merge_with=merged", "--output=grown")
    in_process(*FIELDS, "--input=logs", "--output=whole")
    assert profiles("grown") == profiles("whole")


def test_a_half_line_is_forgotten_and_older_state_gets_a_note(here):
    text = log_of([1]) + "alice\t跑男\t2026-10-01"
    tag("a", text)
    Forgetter(str(here / "results/a"), ["alice"], ["alice"]).forget()
    merge("merged", "results/a")
    assert "alice" not in [row["user"] for row in profiles("merged")]
    manifest = Manifest.read("merged")
    older = replace(manifest, inputs=[counted[:7] for counted in manifest.inputs])
    Path("merged", MANIFEST).write_bytes(older.to_bytes())
    files = list_files([str(write("logs/a.tsv", text + " 08:00\n"))])
    assert "middle of a line" in History(["merged"], "x").new_input(files, "", bool).notes[-1]


@pytest.mark.parametrize("count", [3, 4000])
def test_only_the_longest_of_overlapping_inputs_is_read(here, count):
    text = log_of([1, 2], count=count).encode()
    write("logs/half.tsv.gz", gzip.compress(text[: len(text) // 2]))
    for name, data in {"a": text, "copy": text, "most": text[:-9], "other": text[:-9] + b"x\n"}.items():
        write(f"logs/{name}.tsv", data)
    new = History([], "x").new_input(list_files(["logs"]), "", bool, has_times=True)
    assert [Path(file.path).name for file in new.files] == ["a.tsv", "other.tsv"]


def test_overlaps_are_found_after_forget_has_changed_a_path(here):
    text = log_of([1], count=5)
    tag("alice", text, "--output=short")
    tag("alice", text + log_of([2], count=200), "--output=long")
    Forgetter(str(here / "short"), ["alice"], ["alice"]).forget()
    with pytest.raises(PipelineError, match="partly overlap"):
        History(["short", "long"], "x")
    part = list_files([str(write("part.tsv", Path("logs/alice.tsv").read_bytes()[:5000]))])
    with pytest.raises(PipelineError, match="greater length"):
        History(["long"], "x").new_input(part, "", bool)
