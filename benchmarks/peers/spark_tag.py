"""spark_tag.py LOG KEYWORDS OUT: PySpark local[*], a broadcast table, and Aho-Corasick in a pandas UDF."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

log, table, out = sys.argv[1:]
settings = {"ui.enabled": "false", "driver.memory": "4g", "sql.shuffle.partitions": "8", "driver.host": "127.0.0.1"}
spark = SparkSession.builder.master("local[*]").config(map={f"spark.{k}": v for k, v in settings.items()}).getOrCreate()
pairs = [line.split("\t") for line in Path(table).read_text(encoding="utf-8").splitlines()[1:]]
words = spark.sparkContext.broadcast(sorted({keyword for keyword, _ in pairs}))


@F.pandas_udf("array<string>")
def keywords_in(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
    from ahocorasick_rs import AhoCorasick, MatchKind

    find = AhoCorasick(words.value, matchkind=MatchKind.LeftmostLongest).find_matches_as_strings
    for texts in batches:
        yield pd.Series([find(text) for text in texts.tolist()])


rows = spark.read.csv(log, "time string, user string, text string, bytes string", sep="\t", quote="")
# Marked so that Spark does not run it once for the filter and again for the column.
found = rows.select("user", "text", keywords_in.asNondeterministic()("text").alias("keyword"))
found.where(F.size("keyword") > 0).write.parquet(f"{out}/tagged")
categories = F.broadcast(spark.read.csv(table, sep="\t", quote="", header=True))
tagged = spark.read.parquet(f"{out}/tagged")
hits = tagged.select("user", F.explode(F.array_distinct("keyword")).alias("keyword")).join(categories, "keyword")
hits.groupBy("user", "category").count().write.parquet(f"{out}/counts")
