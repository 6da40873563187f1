import csv
import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline.cli.flags import COMMANDS
from beam_pipeline.cli.parser import parse
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.runners.options import beam_flag_names, parse_options
from beam_pipeline.transforms.outputs.jsontext import json_lines as to_json_lines
from tests.support.running import COMMAND, TAG, cli, error_of, json_lines, log_text, result, rows, summary, write
from tests.support.tools import DATA


def test_with_no_flags_it_tags_the_sample_and_prints_no_chatter(here):
    done = cli(env={"TMPDIR": str(here)})
    folder = re.search(r"The result is in (.*)", done.stdout)[1]
    assert "sample" in done.stdout
    assert not done.stderr
    assert Path(folder).parent == here
    assert {"综艺", "韩剧"} <= summary(folder)["categories"].keys()
    found = {match["keyword"] for row in rows("tagged", folder) for match in row["matches"]}
    assert {"奔跑吧兄弟", "这就是生活", "勇敢的心", "侣行", "优酷全明星", "鸿观"} <= found


@pytest.mark.parametrize(
    "words",
    [["--help"], ["tokenize", "-h"], ["explain", "跑男"], ["dump", DATA / "hadoop/text_none.seq"], ["keywords", "-h"]],
)
def test_small_commands_do_not_import_beam(words):
    done = cli(*words, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.stdout
    assert "argparse" in done.stderr
    assert "apache_beam" not in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--inptu=a"], "Did you mean --input?"),
        (["--text-field=2"], "Did you mean --text_field?"),
        (["--runer=FlinkRunner"], "Did you mean --runner?"),
        (["--frobnicate"], "not a flag"),
        (["tokenise"], "Did you mean tokenize?"),
        (["--input=a"], "Give --keywords and --output"),
        (["--input", "a", "b"], "belongs to no flag"),
        (["--overwrite=perhaps"], "true or false"),
        (["--runner=Nope"], "unknown"),
        ([*TAG, "--since=2026-10-01"], "needs --time_field"),
        ([*TAG, "--extensions=videos"], "or video,"),
        ([*TAG, "--hash_users=the-key-itself"], "not the secret itself"),
    ],
)
def test_a_wrong_call_says_what_to_do(here, words, message):
    assert message in error_of(*words, status=2, env={"TMPDIR": str(here)})


@pytest.mark.parametrize("runner", ["Direct", "Dask", "Prism", "Flink", "Dataflow"])
@pytest.mark.parametrize("words", [["-nv"], ["-wt", "tfidf"], ["--maxDFSigma", "3"], ["-runner=x"], ["--frobnicate=1"]])
def test_a_flag_that_nobody_will_read_is_refused_on_every_runner(runner, words):
    with pytest.raises(FlagError, match=f"^{words[0].partition('=')[0]} is not a flag"):
        parse_options([f"--runner={runner}Runner", *words], [flag.name for flag in COMMANDS["vectorize"].flags])


def test_a_flag_of_flinks_job_server_is_only_for_flink():
    assert parse_options(["--runner=FlinkRunner", "--max_bundle_size", "9", "--parallelism", "-1"], [])
    with pytest.raises(FlagError, match=r"Did you mean --max_bundle_size\?"):
        parse_options(["--runner=FlinkRunner", "--max_bundel_size=9"], [])
    with pytest.raises(FlagError, match="not a flag"):
        parse_options(["--runner=DaskRunner", "--checkpointing_interval=9"], [])
    with pytest.raises(FlagError, match="needs --runner=FlinkRunner"):
        parse_options(["--flink_master=localhost:8081"], [])


def test_switches_take_values_and_no_flag_clashes_with_beams():
    flags = parse(["--overwrite", "--header=false", "--no_tagged", "TRUE", "--keep_untagged=true"]).flags
    assert (flags.overwrite, flags.header, flags.no_tagged, flags.keep_untagged) == (True, False, True, True)
    ours = {flag.name for command in COMMANDS.values() if command.takes_beam_flags for flag in command.flags}
    # `audience` runs no job, so Dataflow's --label has no meaning there.
    assert (ours | {"job", "debug"}) & beam_flag_names() == {"label"}
    assert [name for name, command in COMMANDS.items() if "label" in {flag.name for flag in command.flags}] == [
        "audience"
    ]


def test_the_rows_and_totals_of_a_run(here):
    write("log.tsv", "007\t/剧/跑男02.mp4\ti1\n\t太陽的後裔+running.man\ti2\nu2\t报告\ti3\nshort\n")
    assert "1 record(s) were rejected" in cli(*TAG, "--id_field=3", "--keep_untagged").stdout
    first, second, third = rows("tagged")
    alias = {"keyword": "跑男", "title": "奔跑吧兄弟", "category": "综艺", "start": 3, "end": 5}
    assert first == {"id": "i1", "user": "007", "text": "/剧/跑男02.mp4", "tags": ["综艺"], "matches": [alias]}
    assert (second["user"], second["tags"], third["matches"]) == (None, ["综艺", "韩剧"], [])
    assert [profile["user"] for profile in rows("profiles")] == ["007"]
    totals = summary()
    assert [totals[f"records_{kind}"] for kind in ("read", "tagged", "rejected", "without_user")] == [4, 2, 1, 1]
    assert totals["categories"] == {"综艺": 2, "韩剧": 1}
    assert rows("rejects")[0]["bytes_base64"] == "c2hvcnQ="


def test_parquet_loads_in_duckdb_and_equals_json_lines_whatever_the_files_and_workers(here):
    lines = log_text(12_000).splitlines(keepends=True)
    write("log.tsv", "".join(lines))
    for number in range(120):
        write(f"small/{number}.tsv", "".join(lines[number::120]))
    cli(*TAG)
    cli(*TAG[1:], "--input=small", "--output=packed", "--direct_num_workers=3")
    cli(*TAG, "--output=parquet", "--output_format=parquet", "--direct_num_workers=2")
    assert result("packed") == result("out")
    assert len(os.listdir("packed/tagged")) < 20
    for dataset, expected in zip(("tagged", "profiles"), result("out")[1], strict=False):
        assert sorted(pq.read_table(f"parquet/{dataset}").to_pylist(), key=json.dumps) == expected
    unnested = "SELECT unnest(categories) c FROM 'parquet/profiles/*.parquet'"
    query = f"SELECT c.category, sum(c.records) FROM ({unnested}) GROUP BY 1"
    assert dict(duckdb.sql(query).fetchall()) == summary()["categories"]


def test_an_empty_input_gives_an_empty_result_that_still_has_a_schema(here):
    write("log.tsv", "")
    cli(*TAG, "--output_format=parquet")
    assert summary()["records_read"] == 0
    assert pq.read_table("out/tagged").column_names == ["user", "text", "tags", "matches"]
    assert pq.read_table("out/profiles").column_names == ["user", "records", "labels", "categories", "active_days"]


def test_csv_is_safe_in_excel(here):
    write("log.tsv", '@u\t=HYPERLINK("x")/跑男,1.mp4\n')
    cli(*TAG, "--output_format=csv")
    data = (here / "out/tagged/part-00000.csv").read_bytes()
    (row,) = csv.DictReader(data.decode("utf-8-sig").splitlines())
    assert data.startswith(b"\xef\xbb\xbf")
    assert (row["user"], row["text"], row["tags"]) == ("'@u", '\'=HYPERLINK("x")/跑男,1.mp4', "综艺")
    assert "'@u" in (here / "out/profiles/part-00000.csv").read_text(encoding="utf-8")


@given(
    st.lists(
        st.lists(st.none() | st.text(st.characters(codec="utf-8") | st.sampled_from('"\\\n\x85\u2028')), max_size=3)
    )
)
def test_any_text_survives_json(lists):
    data = bytes(to_json_lines(pa.record_batch({"x": pa.array([[], *lists], pa.list_(pa.string()))}).slice(1)))
    assert [row["x"] for row in json_lines(data)] == lists
    assert len(data.decode().splitlines()) == len(lists)


def test_a_terminal_gets_a_progress_bar(here):
    write("log.tsv", log_text(1000))
    screen, terminal = pty.openpty()
    subprocess.run(
        [*COMMAND, *TAG], stdout=subprocess.DEVNULL, stderr=terminal, check=True, env=os.environ | {"TERM": "xterm"}
    )
    assert b"records" in os.read(screen, 1 << 16)


def test_spaces_brackets_and_chinese_in_paths(here):
    write("我的 日志/log.tsv", log_text(10))
    shutil.copy("k.tsv", "我的 日志")
    cli(*TAG, "--output=结果 [1]", cwd="我的 日志")
    assert summary("我的 日志/结果 [1]")["records_read"] == 10
