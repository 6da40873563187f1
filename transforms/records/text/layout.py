"""Working out a delimited file's separator, header and columns from its first lines."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, offsets_of
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.rows import ENCODING_ADVICE, Lines
from beam_pipeline.transforms.records.spec import Field, InputSpec, MissingFieldError, find_name
from beam_pipeline.transforms.records.text.columns import ColumnLayout
from beam_pipeline.transforms.records.text.grid import Dialect, Grid
from beam_pipeline.transforms.records.text.streams import is_wide
from beam_pipeline.transforms.records.text.textfile import Breaks, TextFile

_DELIMITERS = {False: (b"\t", b"\x01"), True: (b"\t", b",", b";", b"|")}
_HEADER_SEARCH_LINES = 20


def find_layout(
    sample: Callable[[Breaks], Lines], spec: InputSpec, fields: Sequence[Field], quoting: bool
) -> ColumnLayout:
    """Returns the layout that gives the fields. `sample` gives the file's first lines, not all of them blank."""
    usual = b"," if quoting else b"\t"
    choices = [spec.delimiter.encode()] if spec.delimiter else list(dict.fromkeys([usual, *_DELIMITERS[quoting]]))
    escape = (spec.escape_char or "").encode()
    encoding = "utf-8" if is_wide(spec.encoding) else spec.encoding
    candidates: list[_Candidate] = []
    for delimiter in choices:
        if not candidates or delimiter in candidates[0].lines.text.data:
            candidates.append(_Candidate(sample, Dialect(delimiter, quoting, escape, encoding)))
    has_no_tab = not quoting and not spec.delimiter and max(candidate.usual_count(1) for candidate in candidates) == 1
    if has_no_tab and list(fields) != [1]:  # A spreadsheet may have saved it with another separator.
        candidates += [_Candidate(sample, Dialect(delimiter, True, escape, encoding)) for delimiter in (b",", b";")]
    if any(isinstance(field, str) for field in fields):
        return _by_header(candidates, fields, spec.private)
    return _by_counts(candidates, fields, spec.header)


class _Candidate:
    """The first lines of a file, as they look under one delimiter."""

    def __init__(self, sample: Callable[[Breaks], Lines], dialect: Dialect) -> None:
        self.dialect = dialect
        self.lines = sample(dialect.breaks)
        self.lines.drop_blank(dialect.delimiter)
        self.grid = Grid(self.lines.text, dialect)

    def usual_count(self, least: int) -> int:
        """Returns the commonest number of columns among the lines that have enough, or 0 if none has."""
        counts = Counter(self.grid.counts[self.grid.counts >= least].tolist())
        return max(counts, key=counts.__getitem__, default=0)

    def agreement(self, least: int) -> float:
        """Returns the share of the lines that have the usual number of columns."""
        return np.count_nonzero(self.grid.counts == self.usual_count(least)) / max(len(self.lines), 1)

    def first_full_row(self, least: int) -> int:
        """Returns the first row that is not a title. A title has text only in its first cell, even if it is padded."""
        rows = np.flatnonzero(self.grid.counts >= least).tolist()[:_HEADER_SEARCH_LINES]
        full = (row for row in rows if self.usual_count(least) == 1 or any(self.grid.cells(row)[1:]))
        return int(next(full, rows[0]))

    def with_header(self, row: int, columns: dict[Field, int]) -> ColumnLayout:
        names = self.grid.cells(row)
        named = max([index for index, name in enumerate(names) if name] + list(columns.values())) + 1
        header = self.lines.text.piece(row)
        return ColumnLayout(
            self.dialect, columns, named, max(named, len(names)), header, int(self.lines.positions[row])
        )


def _by_header(candidates: list[_Candidate], fields: Sequence[Field], private: bool) -> ColumnLayout:
    """Returns the layout of the first line that names all the fields, under any of the delimiters."""
    first_lines = candidates[0].lines
    path = first_lines.source
    # The line that names the most fields, if none names all, makes the best error message.
    closest_names: list[str] = []
    closest_missing = list(fields)
    fewest_missing = len(fields)
    for row in range(_HEADER_SEARCH_LINES):
        for candidate in candidates:
            if row >= len(candidate.lines):
                continue
            names = candidate.grid.cells(row)
            indices = {field: _column_of(field, names, path) for field in fields}
            columns = {field: index for field, index in indices.items() if index is not None}
            missing_count = len(fields) - len(columns)
            if not missing_count:
                return candidate.with_header(row, columns)
            if any(isinstance(field, str) for field in columns) and missing_count < fewest_missing:
                closest_names = names
                closest_missing = [field for field in fields if field not in columns]
                fewest_missing = missing_count
    if any(reject.position <= first_lines.positions.min(initial=reject.position) for reject in first_lines.rejects):
        raise PipelineError(f"The first line of {path} does not decode, so its header is unknown. {ENCODING_ADVICE}")
    if closest_names:
        raise MissingFieldError(path, closest_missing[0], closest_names)
    raise _no_header_error(candidates, fields, private)


def _no_header_error(candidates: list[_Candidate], fields: Sequence[Field], private: bool) -> MissingFieldError:
    widest = max(candidates, key=lambda candidate: candidate.agreement(2))
    names = widest.grid.cells(widest.first_full_row(1)) if len(widest.lines) else []
    field = next(field for field in fields if isinstance(field, str))
    advice = "If it has no header, give column numbers, such as `text_field`=2."
    if "\0" in "".join(names):
        advice = "If it is UTF-16, give `encoding`=utf-16."
    if private:
        names = [str(number + 1) for number in range(len(names))]
        advice = f"Its first line is not shown, since it may be a user's row. {advice}"
    return MissingFieldError(candidates[0].lines.source, field, names, advice)


def _column_of(field: Field, names: list[str], path: str) -> int | None:
    if isinstance(field, int):
        return field - 1 if field <= len(names) else None
    return find_name(field, names, path)


def _likeliest(candidates: list[_Candidate], needed: int) -> _Candidate:
    """Picks the delimiter that gives most lines one number of columns. A few ragged lines must not tip the choice."""
    agreements = {candidate.dialect.delimiter: candidate.agreement(max(needed, 2)) for candidate in candidates}
    # A file may well have one column, with any of these characters in its text.
    enough = max(0.9 * max(agreements.values()), 0.5 if needed > 1 else 0.9)
    rivals = {
        candidate.dialect.delimiter: candidate
        for candidate in candidates
        if agreements[candidate.dialect.delimiter] >= enough
    }
    if b"\t" in rivals:
        return rivals[b"\t"]
    if len(candidates) > 1 and (len(rivals) > 1 or needed == 1):
        rivals.pop(b"|", None)
    if len(rivals) > 1:
        first, second, *_ = map(bytes.decode, rivals)
        raise PipelineError(
            f"{candidates[0].lines.source}: both {first!r} and {second!r} could be its separator. Give `delimiter`."
        )
    return next(iter(rivals.values()), candidates[0])


def _by_counts(candidates: list[_Candidate], fields: Sequence[Field], has_header: bool) -> ColumnLayout:
    """Returns the layout for fields that are all column numbers."""
    columns = {field: int(field) - 1 for field in fields}
    needed = max(columns.values()) + 1
    candidate = _likeliest(candidates, needed)
    path = candidate.lines.source
    count = candidate.usual_count(needed)
    if not count:
        # So few lines are no reason to blame the flags, and they become rejects.
        if len(candidate.lines) < 3 or candidate.lines.rejects:
            return ColumnLayout(candidates[0].dialect, columns, needed, needed)
        numbers = map(str, range(1, max(other.usual_count(1) for other in candidates) + 1))
        raise MissingFieldError(path, needed, numbers, "Check the column number, and `delimiter`.")
    if has_header:
        return candidate.with_header(candidate.first_full_row(needed), columns)
    return ColumnLayout(candidate.dialect, columns, count, count)


def table_dialect(file: TextFile, is_csv: bool) -> Dialect:
    dialects = [Dialect(b"\t", is_csv or file.is_quoted_throughout), Dialect(b",", True), Dialect(b";", True)]
    return max(dialects, key=lambda choice: np.count_nonzero(_Candidate(file.sample, choice).grid.counts > 1))


def table_rows(file: TextFile, dialect: Dialect) -> Iterator[tuple[Array, pa.Array]]:
    """Yields the line numbers and the lists of cells of a table's rows, in blocks. Rows may differ in length."""
    number = 1
    for lines in file.blocks(breaks=dialect.breaks):
        grid = Grid(lines.text, dialect)
        rows = grid.rows()
        numbers = number + np.arange(len(rows) + 1)
        if dialect.quoting and b'"' in lines.text.data:
            numbers += offsets_of(pc.count_substring(rows.values, "\n").to_numpy())[rows.offsets.to_numpy()]
        unclosed = np.flatnonzero(grid.has_open_quote())
        end = int(unclosed[0]) if len(unclosed) else len(rows)
        yield numbers[:end], rows[:end]
        number = numbers[end]
        if len(unclosed):
            raise PipelineError(f"{file.path}, line {number}: a quote is never closed.")
