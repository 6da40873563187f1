"""polars_tag.py LOG KEYWORDS OUT PIECES: raw substrings with Polars. No folding, no word edges, no spans.

Polars builds its automaton again for each chunk of a column, and gives a chunk to one core. So the column is made one
chunk, and cut into PIECES: 1 is what `rechunk()` alone gives, and the number of cores is the fastest.
"""

import sys
from pathlib import Path

import polars as pl

log, table, out, pieces = sys.argv[1:]
tsv = {"separator": "\t", "quote_char": None, "infer_schema": False}
keywords = pl.read_csv(table, **tsv)
longest_first = sorted(set(keywords["keyword"]), key=len, reverse=True)
columns = ["time", "user", "text", "bytes"]
rows = pl.scan_csv(log, has_header=False, new_columns=columns, **tsv).select("user", "text").collect().rechunk()
queries = [
    piece.lazy()
    .with_columns(keyword=pl.col("text").str.extract_many(longest_first, leftmost=True))
    .filter(pl.col("keyword").list.len() > 0)
    for piece in rows.iter_slices(len(rows) // int(pieces) + 1)
]
tagged = pl.concat(pl.collect_all(queries, engine="in-memory"))
Path(out, "tagged").mkdir(parents=True)
tagged.write_parquet(f"{out}/tagged/part.parquet")
hits = tagged.with_row_index().select("index", "user", "keyword").explode("keyword").join(keywords, on="keyword")
hits.group_by("user", "category").agg(pl.col("index").n_unique()).write_parquet(f"{out}/counts.parquet")
