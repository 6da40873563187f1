"""Tag Chinese and mixed text with keywords, tokenize and vectorize it, on Apache Beam. Only these names are public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beam_pipeline.transforms.analysis.protocol import Analyzer
    from beam_pipeline.transforms.analysis.ptransforms import Tokenize
    from beam_pipeline.transforms.errors import PipelineError
    from beam_pipeline.transforms.keywords.ptransforms import ReadKeywords
    from beam_pipeline.transforms.keywords.table import Keyword
    from beam_pipeline.transforms.outputs.ptransforms import WriteRecords, WriteToSequenceFile
    from beam_pipeline.transforms.profiles.profile import CategoryProfile, Profile
    from beam_pipeline.transforms.profiles.ptransforms import BuildProfiles
    from beam_pipeline.transforms.records.model import Record, Reject
    from beam_pipeline.transforms.records.ptransforms import ReadFromSequenceFile, ReadRecords
    from beam_pipeline.transforms.sequencefile.vectors import Vector
    from beam_pipeline.transforms.tagging.ptransforms import TagRecords, TagTokens
    from beam_pipeline.transforms.tagging.tagger import Match, TaggedRecord, Tagger
    from beam_pipeline.transforms.vectors.dictionary import Dictionary
    from beam_pipeline.transforms.vectors.ptransforms import BuildDictionary, Vectorize

__all__ = [
    "Analyzer",
    "BuildDictionary",
    "BuildProfiles",
    "CategoryProfile",
    "Dictionary",
    "Keyword",
    "Match",
    "PipelineError",
    "Profile",
    "ReadFromSequenceFile",
    "ReadKeywords",
    "ReadRecords",
    "Record",
    "Reject",
    "TagRecords",
    "TagTokens",
    "TaggedRecord",
    "Tagger",
    "Tokenize",
    "Vector",
    "Vectorize",
    "WriteRecords",
    "WriteToSequenceFile",
]

# Imported on first use: Beam takes more than a second, and `Tagger` and `--help` have no need of it.
_HOMES = {
    "analysis.protocol": ["Analyzer"],
    "analysis.ptransforms": ["Tokenize"],
    "errors": ["PipelineError"],
    "keywords.ptransforms": ["ReadKeywords"],
    "keywords.table": ["Keyword"],
    "outputs.ptransforms": ["WriteRecords", "WriteToSequenceFile"],
    "profiles.profile": ["CategoryProfile", "Profile"],
    "profiles.ptransforms": ["BuildProfiles"],
    "records.model": ["Record", "Reject"],
    "records.ptransforms": ["ReadFromSequenceFile", "ReadRecords"],
    "tagging.ptransforms": ["TagRecords", "TagTokens"],
    "tagging.tagger": ["Match", "TaggedRecord", "Tagger"],
    "sequencefile.vectors": ["Vector"],
    "vectors.dictionary": ["Dictionary"],
    "vectors.ptransforms": ["BuildDictionary", "Vectorize"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"beam_pipeline.transforms.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
