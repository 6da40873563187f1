"""`report` and `sample`."""

import os
import shutil

from beam_pipeline import sample
from beam_pipeline.cli.beam_flags import apply_beam_flags
from beam_pipeline.cli.output import load_json
from beam_pipeline.cli.parser import Call
from beam_pipeline.report.page import REPORT, STATISTICS, render
from beam_pipeline.report.tables import tables_in
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.folder import SUCCESS, SUMMARY


def write_report(call: Call) -> None:
    apply_beam_flags(call)
    for folder in map(storage.absolute, call.flags.folder):
        if not (storage.exists(f"{folder}/{SUCCESS}") and storage.exists(f"{folder}/{STATISTICS}")):
            raise PipelineError(
                f"{folder} is not the result of a finished tag run: it lacks {SUCCESS} or {STATISTICS}."
            )
        page = render(load_json(folder, SUMMARY), load_json(folder, STATISTICS), tables_in(folder))
        storage.write_bytes(f"{folder}/{REPORT}", page)
        print(f"Wrote {folder}/{REPORT}")


def copy_sample(call: Call) -> None:
    for folder in call.flags.folder:
        targets = {source: os.path.join(folder, source.name) for source in (sample.LOG, sample.KEYWORDS)}
        taken = next(filter(os.path.exists, targets.values()), None)
        if taken:
            raise PipelineError(f"{taken} exists, and is left alone. Choose another folder.")
        os.makedirs(folder, exist_ok=True)
        for source, target in targets.items():
            print(f"Wrote {shutil.copyfile(source, target)}")
