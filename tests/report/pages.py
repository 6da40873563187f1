"""Pages with made-up figures, which need no job."""

import csv
import io

import pyarrow as pa

from beam_pipeline.transforms.core.spreadsheet import tsv_bytes
from beam_pipeline.transforms.results.report.listings import listings_of
from beam_pipeline.transforms.results.report.page import render
from beam_pipeline.transforms.results.result import Result
from beam_pipeline.transforms.results.upgrade import stand_in_listings
from tests.support.running import write
from tests.support.tools import DATA

RELEASED = DATA / "released/tag-jsonl"


def page_with(summary=None, statistics=None, **tables):
    """Each table is a list of rows, under its file's name. Gives the page's path."""
    files = {f"{name}.tsv": tsv_bytes(pa.Table.from_pylist(rows)) for name, rows in tables.items()}
    summary = Result.open(str(RELEASED)).summary | (summary or {})
    statistics = Result.open(str(RELEASED)).statistics | (statistics or {})
    return write(
        "report.html", render(summary, statistics, listings_of(files, statistics, stand_in_listings(statistics)))
    )


def cells_in(download):
    data = download.read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))
