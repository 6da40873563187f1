"""Text on its way to and from spreadsheets, which run some cells as formulas."""

import re

import pyarrow as pa
import pyarrow.compute as pc

# Text that already starts with apostrophes gets one more, so that the guard can be taken off exactly.
_RISKY = r"^'*[\s]*[=+\-@\t\r＝＋－＠]"
_GUARDED = re.compile("^'(?=" + _RISKY[1:] + ")", re.ASCII)


def guarded(cells: pa.Array) -> pa.Array:
    """Puts an apostrophe before each cell that a spreadsheet would run as a formula."""
    risky = pc.match_substring_regex(cells, _RISKY)
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells) if risky.true_count else cells


def unguarded(cell: str) -> str:
    return _GUARDED.sub("", cell) if cell.startswith("'") else cell


def tsv_bytes(table: pa.Table) -> bytes:
    """Gives the table as TSV, with a header and no quoting. No cell may hold a tab or a line break."""
    cells = [guarded(column.combine_chunks().cast(pa.string())) for column in table.columns]
    lines = pc.binary_join_element_wise(*cells, "\t").to_pylist()
    return "\n".join(["\t".join(table.column_names), *lines, ""]).encode()
