"""The numbered rows of cells of a text file or of a workbook's sheet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, mask_of, offsets_of, ranges
from beam_pipeline.transforms.keywords.cells import cell_text, equal_to

Cells = Sequence[object]


@dataclass(frozen=True)
class Sheet:
    """Rows may differ in length. A choice of rows shares the cells of the whole."""

    numbers: Array
    starts: Array  # Where each row's first cell is.
    widths: Array
    cells: pa.Array

    @classmethod
    def of_lists(cls, numbers: Array, lists: pa.Array) -> "Sheet":
        offsets = lists.offsets.to_numpy()
        return cls(numbers, offsets[:-1], np.diff(offsets), lists.values)

    @classmethod
    def of(cls, rows: Sequence[tuple[int, Cells]]) -> "Sheet":
        texts = [[cell if isinstance(cell, str) else cell_text(cell) for cell in cells] for _, cells in rows]
        return cls.of_lists(np.array([number for number, _ in rows], np.int64), pa.array(texts, pa.list_(pa.string())))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Array | slice) -> "Sheet":
        return Sheet(self.numbers[rows], self.starts[rows], self.widths[rows], self.cells)

    def row(self, index: int) -> tuple[int, Cells]:
        return int(self.numbers[index]), self.cells.slice(self.starts[index], self.widths[index]).to_pylist()

    def column(self, index: int) -> pa.Array:
        """A row that is too short gives an empty cell."""
        is_short = self.widths <= index
        if is_short.all():
            return pa.repeat("", len(self))
        return self.cells.take(pa.array(self.starts + index, mask=is_short)).fill_null("")

    def columns(self, fields: Mapping[str, int]) -> dict[str, pa.Array]:
        return {field: self.column(index) for field, index in fields.items()}

    def has_text_from(self, index: int) -> Array:
        """Says for each row whether anything but white space stands in that column or a later one."""
        widths = np.maximum(self.widths - index, 0)
        cells = self.cells.take(ranges(self.starts + index, widths))
        texts_before = offsets_of(~(equal_to(cells, "") | mask_of(pc.utf8_is_space(cells))))
        return np.diff(texts_before[offsets_of(widths)]) > 0
