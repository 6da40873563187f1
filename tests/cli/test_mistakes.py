"""Mistakes that are found before any job starts. Each gets its exit status, and a message that names the cause."""

import pkgutil
import shlex

import pytest

from beam_pipeline.cli.parser import parse
from beam_pipeline.cli.settings import tag_job, tokenize_job, vectorize_job
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms.errors import PipelineError
from tests.support.running import write

JOB = "--input=log.tsv --keywords=k.tsv --output=out"
SETTINGS = {"tag": tag_job, "tokenize": tokenize_job, "vectorize": vectorize_job}
WRONG_CALLS = {
    f"tag {JOB} --no_tagged --keep_untagged": "Give one of the two",
    "tag --merge_with=a --output=out --since=2026-10-01": "For earlier results, give --window",
    f"tag {JOB} --time_field=t --since=2026-10-02 --until=2026-10-01": "`since` must be before",
    f"tag {JOB} --time_field=t --since=soon": "takes a time such as",
    f"tag {JOB} --time_field=t --user_field=u --window=1h": "a number of whole days",
    f"tag {JOB} --extensions=videos": "takes a list such as mp4,mkv",
    f"tag {JOB} --timezone=Mars/Olympus": "time zone 'Mars/Olympus' is unknown",
    f"tag {JOB} --time_format=%H:%M": "the year among them",
    f"tag {JOB} --pattern=(": "not a regular expression",
    f"tag {JOB} --delimiter='\"'": "cannot hold a line break or a double quote",
    f"tag {JOB} --categories=2": "looks like 2=综艺",
    f"tag {JOB} --keywords=mongo:host": "looks like mongodb://host/database",
    f"tag {JOB} --analyzer=json:nothing": "cannot be used",
    f"tag {JOB} --analyzer=json:JSONDecoder": "not a class with a tokenize",
    f"tokenize {JOB} --output_format=jsonl --compression=zlib": "is for --output_format=sequencefile",
    f"tokenize {JOB} --stop_words=none.txt": "There is no word list",
    f"vectorize {JOB} --output_format=jsonl --named_vector": "is for --output_format=sequencefile",
    f"vectorize {JOB} --min_df=-1": "cannot be negative",
    f"vectorize {JOB} --max_df_percent=0": "must be above 0",
    f"vectorize {JOB} --min_support=-1": "cannot be negative",
    f"vectorize {JOB} --max_ngram_size=11": "from 1 to 10",
    f"vectorize {JOB} --min_llr=-1": "0 or more",
    "--job=dump": "--job is tag or tokenize or vectorize",
    "keywords": "Choose one of",
    "keywords export": "Give the table",
    "keywords check": "Give the table",
    "keywords check k.tsv k.tsv": "too many operands",
    "keywords remove k.tsv": "Give a file and a database",
    "sample a --ouput=b": "is not a flag of this command",
    "dump a --limit=-1": "cannot be negative",
    "audience a b": "Give one result",
}
FAILURES = {
    "keywords export k.tsv k.tsv": "exists. Give --overwrite",
    "keywords export k.tsv k.xlsx": "can be read but not written",
    "keywords check empty.tsv": "is empty",
    "keywords check none.tsv": "There is no keyword file",
    "keywords check bad.json": "line 2 is not a JSON object",
    "keywords remove empty.tsv mongodb://127.0.0.1:1/d": "names no keyword",
    "forget a --users=empty.tsv": "names no user",
    "sample .": "exists, and is left alone",
}


def run(line):
    call = parse(shlex.split(line))
    if call.name in SETTINGS:
        SETTINGS[call.name](call.flags)
    else:
        pkgutil.resolve_name(f"beam_pipeline.cli.{call.command.handler}")(call)


@pytest.mark.parametrize("line", WRONG_CALLS)
def test_a_wrong_call(here, line):
    with pytest.raises(FlagError, match=WRONG_CALLS[line]):
        run(line)


@pytest.mark.parametrize("line", FAILURES)
def test_a_failure(here, line):
    write("empty.tsv", "\n")
    write("log.tsv", "")
    write("bad.json", '{"n": "侣行", "c": 2}\n1\n')
    with pytest.raises(PipelineError, match=FAILURES[line]):
        run(line)
