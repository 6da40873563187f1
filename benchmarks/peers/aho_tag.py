"""aho_tag.py LOG KEYWORDS OUT PROCESSES: raw substrings with ahocorasick_rs. No folding, no word edges, no spans.

The automaton is built once, and the forked processes share it. Each takes its own part of the log.
"""

import io
import multiprocessing
import os
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from ahocorasick_rs import AhoCorasick, MatchKind

log, table, out, processes = sys.argv[1:]
TSV = pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False)
BLOCK_BYTES = 16 << 20


def read(source, names, skipped=0):
    reading = pyarrow.csv.ReadOptions(column_names=names, skip_rows=skipped, use_threads=False)
    return pyarrow.csv.read_csv(
        source, reading, TSV, pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    )


def tag_block(start):
    with open(log, "rb") as stream:
        stream.seek(max(start - 1, 0))
        if start:
            stream.readline()
        data = stream.read(start + BLOCK_BYTES - stream.tell())
        data += b"" if data.endswith(b"\n") else stream.readline()
    rows = read(io.BytesIO(data), ["time", "user", "text", "bytes"]).select(["user", "text"])
    found = [[match[0] for match in find(text)] for text in rows["text"].to_pylist()]
    numbers = pa.array(found, pa.list_(pa.int32()))
    matched = keywords.take(numbers.values)
    rows = rows.append_column("keyword", pa.ListArray.from_arrays(numbers.offsets, matched["keyword"].combine_chunks()))
    pq.write_table(rows.filter(list(map(bool, found))), f"{out}/tagged/part-{start}.parquet")
    row = numbers.value_parent_indices()
    hits = pa.table({"row": row, "user": rows["user"].take(row), "category": matched["category"]})
    return hits.group_by(["user", "category"], use_threads=False).aggregate([("row", "count_distinct")])


keywords = read(table, ["keyword", "category"], skipped=1).combine_chunks()
find = AhoCorasick(keywords["keyword"].to_pylist(), matchkind=MatchKind.LeftmostLongest).find_matches_as_indexes
Path(out, "tagged").mkdir(parents=True)
with multiprocessing.get_context("fork").Pool(int(processes)) as pool:
    counts = pa.concat_tables(pool.map(tag_block, range(0, os.path.getsize(log), BLOCK_BYTES), 1))
pq.write_table(
    counts.group_by(["user", "category"]).aggregate([("row_count_distinct", "sum")]), f"{out}/counts.parquet"
)
