"""own_chain.py LOG KEYWORDS batches|singles: runs the public transforms in a user's own pipeline."""

import sys

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_pipeline import BuildProfiles, ReadKeywords, ReadRecords, TagRecords

log, table, form = sys.argv[1:]
with beam.Pipeline("FnApiRunner", PipelineOptions([])) as p:
    records = p | ReadRecords(log, user_field=2, text_field=3, batched=form == "batches")
    _ = records | TagRecords(p | ReadKeywords(table)) | BuildProfiles()
