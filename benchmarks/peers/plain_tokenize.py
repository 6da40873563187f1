"""plain_tokenize.py DOCUMENTS.jsonl OUT: the jieba package. Prints its seconds, start-up left out."""

import json
import sys
import time
from pathlib import Path

import jieba

source, out = sys.argv[1:]
Path(out).mkdir()
jieba.dt.tmp_dir = out
jieba.initialize()
started = time.perf_counter()
with open(source, encoding="utf-8") as lines, open(f"{out}/tokens.tsv", "w", encoding="utf-8") as sink:
    for document in map(json.loads, lines):
        print(document["id"], *jieba.cut(document["text"]), sep="\t", file=sink)
print(time.perf_counter() - started)
