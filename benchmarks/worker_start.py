"""worker_start KEYWORDS: prints the seconds from a worker's getting the side input to its first match."""

import pickle
import sys
import time

import pyarrow as pa

from beam_pipeline.transforms.analysis.registry import build_analyzer
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.matcher import Matcher

if __name__ == "__main__":
    side_input = pickle.dumps(KeywordIndex(KeywordSource.of(sys.argv[1]).snapshot()))
    started = time.perf_counter()
    Matcher(pickle.loads(side_input), build_analyzer("jieba")).find(pa.array(["奔跑吧兄弟"]))
    print(time.perf_counter() - started)
