"""What the last step of every job does: its summary, and the list of its parts."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from beam_pipeline.jobs.plan import Plan
from beam_pipeline.jobs.settings import Job
from beam_pipeline.jobs.wording import with_flags
from beam_pipeline.transforms.core.metrics import Totals, largest_first
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.outputs.folder import GENERATOR, Content
from beam_pipeline.transforms.outputs.parts import Part, PartWriter, StagedParts
from beam_pipeline.transforms.records.metrics import ReadMetrics

FORMAT_VERSION = 1


def summary_of(
    name: str, plan: Plan, totals: Totals, table: KeywordTable, fields: dict[str, Any], notes: Iterable[str] = ()
) -> dict[str, Any]:
    """It has no time and no id, so that the same input gives the same summary on every runner."""
    read = totals[ReadMetrics]
    reasons = Counter({with_flags(reason): count for reason, count in read.reasons.items()})
    return {
        "generator": GENERATOR,
        "format_version": FORMAT_VERSION,
        "job": name,
        "records_read": read.records_read,
        "records_rejected": read.rejected.total(),
        **fields,
        "keywords": {"size": len(table), "fingerprint": table.fingerprint},
        "reject_reasons": largest_first(reasons),
        "notes": list(map(with_flags, [*table.notes, *plan.notes, *read.all_notes(), *notes])),
    }


def all_parts(job: Job, totals: Totals, schemas: Mapping[str, Any]) -> dict[str, Part]:
    """Gives the parts by their final paths. A folder that got no row gets an empty part, which shows its schema."""
    staged = StagedParts(list(totals[StagedParts].parts))
    for name, schema in {"rejects": {}, **schemas}.items():
        if not any(part.dataset.name == name for part in staged.parts):
            writer = PartWriter(job.claim.staging, job.dataset(name))
            writer.write(pa.RecordBatch.from_pylist([], pa.schema(schema)), (0, 0))
            staged.add(*writer.finish())
    return staged.by_final_path()


def commit(job: Job, parts: Mapping[str, Part], files: Mapping[str, Content]) -> None:
    job.claim.commit({path: part.staged_path for path, part in parts.items()}, files)
