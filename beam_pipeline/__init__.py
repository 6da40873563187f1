"""Tag Chinese and mixed text with keywords, and tokenize it, on Apache Beam. Only what is listed here is public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transforms.analysis.protocol import Analyzer
    from transforms.analysis.ptransforms import Tokenize
    from transforms.errors import PipelineError
    from transforms.keywords.ptransforms import ReadKeywords
    from transforms.keywords.table import Keyword
    from transforms.outputs.ptransforms import WriteToSequenceFile
    from transforms.profiles.profile import CategoryProfile, Profile
    from transforms.profiles.ptransforms import BuildProfiles
    from transforms.records.model import Record, Reject
    from transforms.records.ptransforms import ReadFromSequenceFile, ReadRecords
    from transforms.tagging.ptransforms import TagRecords, TagTokens
    from transforms.tagging.tagger import Match, TaggedRecord, Tagger

__all__ = [
    "Analyzer",
    "BuildProfiles",
    "CategoryProfile",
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
    "WriteToSequenceFile",
]

# Imported on first use: Beam takes more than a second, and `Tagger` and `--help` have no need of it.
_HOMES = {
    "analysis.protocol": ["Analyzer"],
    "analysis.ptransforms": ["Tokenize"],
    "errors": ["PipelineError"],
    "keywords.ptransforms": ["ReadKeywords"],
    "keywords.table": ["Keyword"],
    "outputs.ptransforms": ["WriteToSequenceFile"],
    "profiles.profile": ["CategoryProfile", "Profile"],
    "profiles.ptransforms": ["BuildProfiles"],
    "records.model": ["Record", "Reject"],
    "records.ptransforms": ["ReadFromSequenceFile", "ReadRecords"],
    "tagging.ptransforms": ["TagRecords", "TagTokens"],
    "tagging.tagger": ["Match", "TaggedRecord", "Tagger"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"transforms.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
