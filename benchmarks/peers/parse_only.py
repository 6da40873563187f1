"""parse_only.py LOG: the floor. pyarrow parses the two columns on all cores, and nothing is done with them."""

import sys

from pyarrow import csv, string

names = ["time", "user", "text", "bytes"]
wanted = csv.ConvertOptions(include_columns=["user", "text"], column_types=dict.fromkeys(names, string()))
csv.read_csv(
    sys.argv[1], csv.ReadOptions(column_names=names), csv.ParseOptions(delimiter="\t", quote_char=False), wanted
)
