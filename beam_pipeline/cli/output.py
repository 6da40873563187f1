"""What the commands print: users' text made safe, and the closing table of a job."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rich.cells import cell_len

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import with_flags
from beam_pipeline.transforms.outputs.folder import HIDDEN_SUMMARY
from beam_pipeline.transforms.results.result import Result

_CATEGORIES_SHOWN = 12


class _Line(NamedTuple):
    label: str
    number: int
    has_share: bool = False  # Whether its share of the records read stands beside it.


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(
        character if character.isprintable() or character == "\u3000" else ascii(character)[1:-1] for character in text
    )


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {printable(with_flags(note))}", file=sys.stderr)


def print_result(folder: str, seconds: float) -> None:
    result = Result.find(folder)
    if not result or not result.is_finished:
        print(f"The job finished, and its workers wrote to {folder}, which this machine does not see.")
        return
    summary = result.summary
    counted = result.statistics["counted"] if result.job == "tag" and not summary["records_read"] else None
    if counted:
        _print_totals(_lines_of_merge(counted, summary["profiles"]), counted["records"])
    else:
        _print_totals(_lines_of(summary), summary["records_read"])
    _print_losses(summary)
    if work := summary.get("incremental"):
        print(
            f"The last change read {work['records_read']:,} record(s) in {work['files_read']:,} file(s), "
            f"kept {work['files_kept']:,} file(s), and dropped {work['files_dropped']:,}."
        )
    print(f"Done in {seconds:.1f} s. The result is in {folder}", flush=True)
    for note in summary["notes"]:
        print(f"Note: {printable(note)}", file=sys.stderr)


def _lines_of(summary: dict[str, Any]) -> list[_Line]:
    lines = [_Line("Records read", summary["records_read"])]
    if summary["job"] == "tag":
        lines.append(_Line("  tagged", summary["records_tagged"], has_share=True))
        lines += _category_lines(summary["categories"])
        lines.append(_Line("  untagged", summary["records_untagged"], has_share=True))
    else:
        lines.append(_Line("  tokenized", summary["documents"], has_share=True))
    lines.append(_Line("  rejected", summary["records_rejected"], has_share=True))
    for name in ("profiles", "tokens", "terms", "vectors"):
        if summary.get(name) is not None:
            lines.append(_Line(name.capitalize(), summary[name]))
    return lines


def print_documents_packed(folder: str, seconds: float) -> None:
    summary = json.loads(storage.read_bytes(f"{folder}/{HIDDEN_SUMMARY}"))
    for note in summary["notes"]:
        print(f"Note: {printable(note)}")
    print(f"Wrote {summary['records_read']:,} document(s) to {folder} in {seconds:.1f} s.")


def _lines_of_merge(counted: dict[str, Any], profiles: int) -> list[_Line]:
    """A run that only merges reads no record, so its table shows those that the profiles count."""
    lines = [_Line("Records counted", counted["records"])]
    if counted["records_tagged"] is not None:
        lines.append(_Line("  tagged", counted["records_tagged"], has_share=True))
    return [*lines, *_category_lines(counted["categories"]), _Line("Profiles", profiles)]


def _category_lines(counts: dict[str, int]) -> list[_Line]:
    shown = list(counts.items())[:_CATEGORIES_SHOWN]
    lines = [_Line(f"    {printable(name)}", count, has_share=True) for name, count in shown]
    if len(counts) > len(shown):
        lines.append(_Line("    more categories", len(counts) - len(shown)))
    return lines


def _print_totals(lines: list[_Line], records_read: int) -> None:
    width = max(cell_len(line.label) for line in lines)
    for label, number, has_share in lines:
        padding = " " * (width - cell_len(label))
        share = f"{number / records_read:8.1%}" if has_share and records_read else ""
        print(f"{label}{padding}{number:>13,}{share}")


def _print_losses(summary: dict[str, Any]) -> None:
    rejected = summary["records_rejected"]
    if rejected:
        reason = next(iter(summary["reject_reasons"]))
        print(f"{rejected:,} record(s) were rejected, and are in rejects/. The commonest reason: {printable(reason)}.")
    empty = summary.get("documents_dropped_as_empty")
    if empty:
        print(f"{empty:,} document(s) were dropped as empty: none of their terms was kept.")
    unknown = summary.get("unknown_tokens")
    if unknown:
        print(
            f"{unknown:,} token(s), or {unknown / summary['tokens']:.1%}, are not in the dictionary and were left out."
        )
    anonymous = summary.get("records_without_user")
    if anonymous:
        print(f"{anonymous:,} record(s) have no user, and are in no profile.")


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
