"""A made-up log and a keyword table of well-known titles. `python -m beam_pipeline.sample.make` rewrites the log."""

from pathlib import Path

LOG = Path(__file__).with_name("log.tsv")
KEYWORDS = Path(__file__).with_name("keywords.tsv")
