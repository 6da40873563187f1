"""examples/classify.py, as the manual runs it."""

import subprocess
import sys

from tests.support.running import write
from tests.support.tools import ROOT
from tests.transforms.vectors.results import run

FIELDS = ("--id_field=1", "--text_field=2")


def classify(*words):
    command = [sys.executable, ROOT / "examples/classify.py", *words]
    return subprocess.run(command, capture_output=True, text=True)


def test_it_labels_the_second_day_and_refuses_another_dictionary(here):
    write("monday.tsv", "a\t球队 比赛 进球\nb\t球队 比赛 冠军\nc\t股票 银行 上涨\nd\t股票 银行 下跌\ne\t银行 球队\n")
    write("labels.tsv", "\ufeffa\t体育\r\nb\t体育\r\nc\t财经\r\nd\t财经\r\ne\t\r\n")
    write("tuesday.tsv", "x\t股票 基金 基金\ny\t今晚 比赛 今晚\nz\t天气\n")
    run("--input=monday.tsv", *FIELDS, "--analyzer=whitespace", "--output=monday")
    run("--input=tuesday.tsv", *FIELDS, "--dictionary=monday", "--output_format=parquet", "--output=tuesday")
    done = classify("monday", "tuesday", "--labels=labels.tsv")
    assert (done.stdout, done.stderr) == ("x\t财经\ny\t体育\n", "Learnt 2 labels from 4 of 5 vectors.\n")

    run("--input=tuesday.tsv", *FIELDS, "--analyzer=whitespace", "--output=apart")
    refused = classify("monday", "apart", "--labels=labels.tsv")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "have different dictionaries" in refused.stderr
