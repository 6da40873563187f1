"""The settings of seq2sparse. Each is checked when it is made, before any job starts."""

import math
from dataclasses import dataclass

from beam_pipeline.transforms.core.settings import setting
from beam_pipeline.transforms.errors import PipelineError

LONGEST_NGRAM = 10


@dataclass(frozen=True)
class Pruning:
    """Which of the dictionary's terms are left out of the vectors, by the number of documents that have them."""

    min_df: int = setting(1, "Documents that a term must be in")
    max_df_percent: float = setting(
        99, "Leave out terms that are in more than this percentage of the documents", kind=float
    )

    def __post_init__(self) -> None:
        if self.min_df < 0:
            raise PipelineError("`min_df` is a number of documents, and cannot be negative.")
        if not 0 < self.max_df_percent <= 100:
            raise PipelineError("`max_df_percent` must be above 0, and at most 100.")


@dataclass(frozen=True)
class DictionarySettings:
    min_support: int = setting(2, "Times that a term must occur in the corpus")
    max_ngram_size: int = setting(1, "Also make terms of up to this many tokens")
    min_llr: float = setting(1.0, "The log-likelihood ratio that an n-gram needs")
    pruning: Pruning = Pruning()

    def __post_init__(self) -> None:
        if self.min_support < 0:
            raise PipelineError("`min_support` is a count, and cannot be negative.")
        if not 1 <= self.max_ngram_size <= LONGEST_NGRAM:
            raise PipelineError(f"`max_ngram_size` must be from 1 to {LONGEST_NGRAM}.")
        if not self.min_llr >= 0:
            raise PipelineError("`min_llr` must be 0 or more.")
        if self.min_llr != 1 and self.max_ngram_size == 1:
            raise PipelineError("`min_llr` chooses among n-grams, so it needs a `max_ngram_size` of 2 or more.")

    @property
    def least_count(self) -> int:
        return max(self.min_support, 1)


@dataclass(frozen=True)
class Weighting:
    weight: str = setting("tfidf", "How terms are weighted", choices=("tf", "tfidf"))
    norm: float | None = setting(None, "Divide each vector by this norm: a number such as 2, or inf. Default: none")
    log_normalize: bool = setting(False, "Take the logarithm of each weight, to the base of the norm")

    @classmethod
    def of(cls, weight: str, norm: float | str | None, log_normalize: bool) -> "Weighting":
        if weight.lower() not in ("tf", "tfidf"):
            raise PipelineError(f"`weight` is tf or tfidf, not {weight!r}.")
        try:
            power = None if norm is None or str(norm).lower() == "none" else float(norm)
        except ValueError:
            power = math.nan
        if power is not None and not power >= 0:
            raise PipelineError(f"`norm` is a number from 0 up, or inf, not {norm!r}.")
        if log_normalize and not 1 < (power or 0) < math.inf:
            raise PipelineError("`log_normalize` needs a `norm` above 1 and below inf, which is the logarithm's base.")
        return cls(weight.lower(), power, log_normalize)
