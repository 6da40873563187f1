"""What `tokenize` is asked to do."""

from dataclasses import dataclass

from beam_pipeline.jobs.settings import Job
from beam_pipeline.transforms.analysis.tokenizer import TokenizerSettings
from beam_pipeline.transforms.keywords.source import KeywordSource


@dataclass(frozen=True)
class TokenizeJob(Job):
    tokenizer: TokenizerSettings
    keywords: KeywordSource | None
