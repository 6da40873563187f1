"""After `precompile`, no job has anything left to compile."""

import json
import os
import sys

from tests.support.running import TAG, TOKENIZE, VECTORIZE, log_text, write
from tests.support.servers import run

# The cache that the tests share would hide a gap, because any earlier test may have filled it. So this notes which
# kernels are asked for once `precompile` has run. The workers of a job are forks, so they note theirs too.
SCRIPT = """
import json, os, sys
from beam_pipeline.transforms.kernels import cache
load_or_compile, is_precompiled = cache.load_or_compile, False

def noting_new_kernels(dispatcher, compile_now, build, signature):
    if is_precompiled and signature not in dispatcher.overloads:
        with open("missed", "a") as file:
            print(dispatcher.py_func.__name__, signature, file=file)
    return load_or_compile(dispatcher, compile_now, build, signature)

cache.load_or_compile = noting_new_kernels
from beam_pipeline.transforms.precompile import compile_all
compile_all()
is_precompiled = True

from beam_pipeline.cli.main import main
import beam_pipeline.cli.jobs
from beam_pipeline.cli.importing import importing_quickly
from beam_pipeline.cli.launch import CLOUD_CLIENTS
with importing_quickly(CLOUD_CLIENTS):
    import apache_beam
for words in json.loads(sys.argv[1]):
    if not os.fork():
        os._exit(main(words))
    assert os.wait()[1] == 0, words
"""
CALLS = [
    ["--output=sample"],
    [*TAG, "--output_format=parquet"],
    [*TAG, "--output=merged", "--input=log.csv", "--merge_with=out", "--output_format=csv"],
    ["--input=log.jsonl", "--keywords=k.tsv", "--output=json"],
    ["--input=log.tsv", "--keywords=k.tsv", r"--pattern=(?P<user>\w+)\t(?P<text>.*)", "--output=pattern"],
    [*TOKENIZE, "--keywords=k.tsv", "--output_format=sequencefile", "--output=tokens"],
    ["--input=tokens/tokenized-documents", "--keywords=k.tsv", "--output=tagged-tokens"],
    [*VECTORIZE, "--output_format=sequencefile", "--output=vectors"],
    ["dump", "--count", "vectors/tf-vectors"],
    ["explain", "--keywords=k.tsv", "跑男"],
]


def test_jobs_compile_nothing_more(here):
    write("log.tsv", log_text(200))
    write("log.csv", 'u1,"跑男, 第1集"\n')
    write("log.jsonl", '{"user": "u1", "text": "跑男"}\n')
    write("missed", "")
    run([sys.executable, "-c", SCRIPT, json.dumps(CALLS)], env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    assert (here / "missed").read_text() == "", "Give these some work in transforms/precompile.py."
