"""The settings of a tokenizer."""

from dataclasses import dataclass

from beam_pipeline.transforms.analysis.protocol import AnalyzerChoice, Entry
from beam_pipeline.transforms.core.settings import setting
from beam_pipeline.transforms.errors import PipelineError


@dataclass(frozen=True)
class TokenizerSettings:
    """The word lists are read before launch, and travel to the workers in here."""

    analyzer: AnalyzerChoice = setting(
        "jieba", "jieba, jieba-search, jieba-chars, jieba-python, standard, cjk, whitespace, keyword or module:Class"
    )
    entries: tuple[Entry, ...] = ()  # The words of the user dictionary.
    stop_words: tuple[str, ...] = ()
    lowercase: bool = setting(False, "Put tokens in lower case")
    keep_punctuation: bool = setting(False, "Keep jieba's tokens that have no letter or digit")
    fold: bool = setting(
        False, "First apply NFKC, lower case and simplified forms. Words in an alphabet then stay whole"
    )
    min_token_length: int = setting(1, "Drop tokens that have fewer characters")
    drop_numbers: bool = setting(False, "Drop tokens that have a digit and no letter")

    def __post_init__(self) -> None:
        if not isinstance(self.min_token_length, int) or self.min_token_length < 1:
            raise PipelineError("`min_token_length` is a number of characters, from 1 up.")
