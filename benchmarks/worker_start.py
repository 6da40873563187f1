"""worker_start KEYWORDS FOLDER: prints the seconds from a worker's getting the side input to its first match."""

import sys
import time

import pyarrow as pa

from beam_pipeline.transforms.analysis.registry import build_analyzer
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.storage.staging import open_staged, stage
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.matcher import Matcher, load_kernels

if __name__ == "__main__":
    side_input = stage(KeywordIndex(KeywordSource.of(sys.argv[1]).snapshot()), sys.argv[2])
    load_kernels()
    started = time.perf_counter()
    Matcher(open_staged(side_input), build_analyzer("jieba")).find(pa.array(["我们看奔跑吧兄弟"]))
    print(time.perf_counter() - started)
