"""What the commands print: users' text made safe, and the closing table of a job."""

import json
import sys
from typing import Any

from rich.cells import cell_len

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.outputs.folder import SUCCESS, SUMMARY

_CATEGORIES_SHOWN = 12


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\u3000" else ascii(c)[1:-1] for c in text)


def load_json(folder: str, name: str) -> Any:
    return json.loads(storage.read_bytes(f"{folder}/{name}"))


def print_result(folder: str, seconds: float) -> None:
    if not storage.exists(f"{folder}/{SUCCESS}"):
        print(f"The job finished, and its workers wrote to {folder}, which this machine does not see.")
        return
    summary = load_json(folder, SUMMARY)
    read = summary["records_read"]
    rows = [("Records read", read, False)]
    if summary["job"] == "tag":
        categories = list(summary["categories"].items())
        rows.append(("  tagged", summary["records_tagged"], True))
        rows += [(f"    {printable(name)}", count, True) for name, count in categories[:_CATEGORIES_SHOWN]]
        if len(categories) > _CATEGORIES_SHOWN:
            rows.append(("    more categories", len(categories) - _CATEGORIES_SHOWN, False))
        rows.append(("  untagged", summary["records_untagged"], True))
    else:
        rows.append(("  tokenized", summary["documents"], True))
    rows.append(("  rejected", summary["records_rejected"], True))
    rows += [
        (name.capitalize(), summary[name], False)
        for name in ("profiles", "tokens", "terms", "vectors")
        if summary.get(name) is not None
    ]
    width = max(cell_len(label) for label, _, _ in rows)
    for label, count, has_share in rows:
        share = f"{count / read:8.1%}" if has_share and read else ""
        print(f"{label}{' ' * (width - cell_len(label))}{count:>13,}{share}")
    if rejected := summary["records_rejected"]:
        reason = next(iter(summary["reject_reasons"]))
        print(f"{rejected:,} record(s) were rejected, and are in rejects/. The commonest reason: {printable(reason)}.")
    if empty := summary.get("documents_dropped_as_empty"):
        print(f"{empty:,} document(s) were dropped as empty: none of their terms was kept.")
    if anonymous := summary.get("records_without_user"):
        print(f"{anonymous:,} record(s) have no user, and are in no profile.")
    print(f"Done in {seconds:.1f} s. The result is in {folder}", flush=True)
    for note in summary["notes"]:
        print(f"Note: {printable(note)}", file=sys.stderr)
