"""Text on its way to and from spreadsheets, which run some cells as formulas."""

import io
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import bytes_and_offsets, mask_of

# Text that already starts with apostrophes gets one more, so that the guard can be taken off exactly.
_RISKY = r"^'*[\s]*[=+\-@\t\r＝＋－＠]"
_GUARDED = re.compile("^'(?=" + _RISKY[1:] + ")", re.ASCII)
_MAY_START_RISKY = np.isin(np.arange(256), [sign.encode()[0] for sign in "' \t\n\f\r=+-@＝＋－＠"])
ROWS_AT_ONCE = 1 << 16


def guarded(cells: pa.Array) -> pa.Array:
    """Puts an apostrophe before each cell that a spreadsheet would run as a formula."""
    data, offsets = bytes_and_offsets(cells)
    if not len(data):
        return cells
    risky = _MAY_START_RISKY[data.take(offsets[:-1], mode="clip")] & (offsets[1:] > offsets[:-1])
    if risky.any():
        risky[risky.copy()] = mask_of(pc.match_substring_regex(cells.filter(risky), _RISKY))
    if not risky.any():
        return cells
    return pc.replace_with_mask(cells, risky, pc.binary_join_element_wise("'", cells.filter(risky), ""))


def unguarded(cell: str) -> str:
    return _GUARDED.sub("", cell) if cell.startswith("'") else cell


def tsv_bytes(table: pa.Table) -> bytes:
    """Gives the table as TSV, with a header and no quoting. No cell may hold a tab or a line break."""
    return tsv_of_batches(table.column_names, table.to_batches(ROWS_AT_ONCE))


def tsv_of_batches(header: Sequence[str], batches: Iterable[pa.RecordBatch]) -> bytes:
    """Does what `tsv_bytes` does, for a table that is too large to be held beside its text."""
    text = io.BytesIO()
    text.write(("\t".join(header) + "\n").encode())
    for batch in batches:
        cells = [guarded(column.cast(pa.string())) for column in batch.columns]
        cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "")
        text.write(bytes_and_offsets(pc.binary_join_element_wise(*cells, "\t"))[0].data)
    return text.getvalue()
