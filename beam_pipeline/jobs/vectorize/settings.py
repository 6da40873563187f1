"""What `vectorize` is asked to do."""

from dataclasses import dataclass

from beam_pipeline.jobs.tokenize.settings import TokenizeJob
from beam_pipeline.transforms.vectors.settings import DictionarySettings, Weighting


@dataclass(frozen=True)
class VectorizeJob(TokenizeJob):
    dictionary: DictionarySettings
    weighting: Weighting
