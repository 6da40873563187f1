"""Measures `tag` on one log as Parquet, ORC and Avro, each with Snappy, and as JSON Lines."""

import functools
from collections.abc import Callable
from pathlib import Path

import fastavro
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv, orc

from benchmarks.bench import Bench
from benchmarks.measuring import medians, print_table

_COLUMNS = {"time": pa.timestamp("ms"), "user": pa.string(), "name": pa.string(), "size": pa.int64()}
_AVRO_TYPES = ({"type": "long", "logicalType": "local-timestamp-millis"}, "string", "string", "long")


def _write_parquet(table: pa.Table, path: Path) -> None:
    pq.write_table(table, path, compression="snappy")


def _write_orc(table: pa.Table, path: Path) -> None:
    orc.write_table(table, path, compression="snappy")


def _write_avro(table: pa.Table, path: Path) -> None:
    """Writes it as Spark does: every field may be null, and a block has 64,000 bytes."""
    fields = [{"name": name, "type": [kind, "null"]} for name, kind in zip(_COLUMNS, _AVRO_TYPES, strict=True)]
    table = table.set_column(0, "time", table["time"].cast(pa.int64()))
    records = (record for batch in table.to_batches() for record in batch.to_pylist())
    with path.open("wb") as stream:
        fastavro.writer(stream, {"type": "record", "name": "Row", "fields": fields}, records, "snappy", 64_000)


def _write_json(table: pa.Table, path: Path, null_user_every: int = 0) -> None:
    table = table.set_column(0, "time", table["time"].cast(pa.string()))
    with path.open("wb") as stream:
        for batch in table.to_batches():
            records = batch.to_pylist()
            for record in records[::null_user_every] if null_user_every else ():
                record["user"] = None
            stream.write(msgspec.json.Encoder().encode_lines(records))


_WRITERS: dict[str, Callable[[pa.Table, Path], None]] = {
    "Parquet": _write_parquet,
    "ORC": _write_orc,
    "Avro": _write_avro,
    "JSONL": _write_json,
    "JSONL with a null user in 1,000 rows": functools.partial(_write_json, null_user_every=1000),
}


def _log_as(bench: Bench, name: str, rows: int) -> Path:
    def write(path: Path) -> None:
        table = csv.read_csv(
            bench.log(rows),
            csv.ReadOptions(column_names=list(_COLUMNS)),
            csv.ParseOptions(delimiter="\t", quote_char=False),
            csv.ConvertOptions(column_types=_COLUMNS),
        )
        _WRITERS[name](table, path)

    return bench.made(f"log-{rows}-{list(_WRITERS).index(name)}.{name.split()[0].lower()}", write)


def compare(bench: Bench) -> None:
    log = functools.partial(_log_as, bench)
    runs = {name: [bench.tag(log(name, bench.rows))] for name in _WRITERS}
    runs |= {f"{name}, half": [bench.tag(log(name, bench.rows // 2))] for name in _WRITERS}
    results = medians(runs, bench.repeats, bench.scratch)
    rows = [
        [
            name,
            f"{results[name].cpu_seconds:.1f} s",
            f"{results[name].cpu_seconds / results['Parquet'].cpu_seconds:.2f}x",
            f"{results[name].megabytes:,.0f} MB",
            f"{results[f'{name}, half'].megabytes:,.0f} MB",
        ]
        for name in _WRITERS
    ]
    header = ["Format", "CPU time", "Against Parquet", "Memory", "Memory with half the rows"]
    print_table(f"Formats, {bench.rows:,} rows", header, rows)
