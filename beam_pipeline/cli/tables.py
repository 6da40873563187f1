"""Small tables for the terminal."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from beam_pipeline.cli.output import printable


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | int]], names: int = 1) -> None:
    """The first `names` columns stand to the left, and the others to the right. With no rows, nothing is printed."""
    body = [[f"{cell:,}" if isinstance(cell, int) else printable(cell) for cell in row] for row in rows]
    if not body:
        return
    lines = [list(header), *body]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    print()
    for line in lines:
        cells = []
        for place, cell in enumerate(line):
            padding = " " * (widths[place] - cell_len(cell))
            cells.append(cell + padding if place < names else padding + cell)
        print("  ".join(cells).rstrip())
