"""All the settings that made a result's vectors: how they are stored, and how flags are held against them."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import pyarrow.compute as pc

from beam_pipeline.transforms.analysis.registry import StoredName, is_installed, resolve_analyzer
from beam_pipeline.transforms.analysis.settings import TokenizerSettings
from beam_pipeline.transforms.core.arrays import bytes_and_offsets
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.vectors.settings import DictionarySettings, Pruning, Weighting

_ARGUMENT_NAMES = {"entries": "user_dict"}
_WORD_LISTS = ("entries", "stop_words", "keywords")
# These chose the terms, and have no effect once there is a dictionary.
_SPENT = ("min_support", "min_llr")


def argument_name(setting: str) -> str:
    """Gives the name that a setting has as a flag, and as an argument of a transform."""
    return _ARGUMENT_NAMES.get(setting, setting)


def words_fingerprint(table: KeywordTable) -> str:
    """Categories and titles do not change a token, so this covers only the keywords. With none, it is empty."""
    lines = pc.binary_join_element_wise(pc.unique(table.column("keyword")), "", "\n")
    return hashlib.sha256(bytes_and_offsets(lines)[0].data).hexdigest() if len(table) else ""


@dataclass(frozen=True)
class Recipe:
    tokenizer: TokenizerSettings = field(default_factory=TokenizerSettings)
    keywords: str = ""  # Their `words_fingerprint`.
    dictionary: DictionarySettings = field(default_factory=DictionarySettings)
    weighting: Weighting = field(default_factory=Weighting)
    assumed: tuple[str, ...] = ()  # The settings that the result does not know, and that flags may supply.

    def analysis(self) -> dict[str, Any]:
        return vars(self.tokenizer) | {"keywords": self.keywords}

    def values(self) -> dict[str, Any]:
        """Gives every setting by its name."""
        values = self.analysis() | vars(self.dictionary) | vars(self.dictionary.pruning) | vars(self.weighting)
        del values["pruning"]
        return values

    @classmethod
    def of(cls, values: Mapping[str, Any], assumed: tuple[str, ...] = ()) -> "Recipe":
        """A setting that is not among the values has its default."""

        def those_of(kind: Any) -> dict[str, Any]:
            return {one.name: values[one.name] for one in fields(kind) if one.name in values}

        return cls(
            TokenizerSettings(**those_of(TokenizerSettings)),
            values.get("keywords", ""),
            DictionarySettings(**those_of(DictionarySettings), pruning=Pruning(**those_of(Pruning))),
            Weighting.of(**(asdict(Weighting()) | those_of(Weighting))),
            assumed,
        )

    def to_json(self) -> dict[str, Any]:
        values = self.values()
        if values["norm"] == math.inf:  # JSON has no such number.
            values["norm"] = "inf"
        return {"assumed": self.assumed, "settings": values}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Recipe":
        """Raises a KeyError, TypeError or ValueError for what `to_json` cannot have given."""
        defaults = cls().values()
        values = {name: _with_tuples(value) for name, value in dict(stored["settings"]).items()}
        for name, value in values.items():
            if name not in defaults:
                raise ValueError(f"this release has no setting {name!r}")
            if defaults[name] is not None and _kind_of(value) is not _kind_of(defaults[name]):
                raise TypeError(f"{name} cannot be {value!r}")
        if not is_installed(values.get("analyzer", TokenizerSettings.analyzer)):
            values["analyzer"] = StoredName(values["analyzer"])
        recipe = cls.of(values, tuple(stored["assumed"]))
        words = [*recipe.tokenizer.stop_words, *(word for word, _ in recipe.tokenizer.entries)]
        if not all(isinstance(word, str) for word in words):
            raise TypeError("a word is not text")
        return recipe

    def with_given(self, given: Mapping[str, Any], folder: str) -> "Recipe":
        """Takes the given settings in place of assumed ones, and refuses any that contradicts a known one."""
        values = self.values()
        conflicts = [
            _conflict(name, values[name], value)
            for name, value in given.items()
            if name not in self.assumed and not _agree(name, values[name], value)
        ]
        if conflicts:
            raise PipelineError(
                f"The dictionary {folder} was made with {'; and with '.join(conflicts)}. "
                f"Leave {'that flag' if len(conflicts) == 1 else 'those flags'} out, or make a new dictionary."
            )
        # An analyzer that only the file names is used once it has been named again.
        open_names = [*self.assumed, *(["analyzer"] if isinstance(values["analyzer"], StoredName) else [])]
        supplied = {name: value for name, value in given.items() if name in open_names}
        return self.of(values | supplied, tuple(name for name in self.assumed if name not in supplied))

    def from_tokens(self, source: "Recipe | None") -> "Recipe":
        """Gives the recipe of a run that reads tokens. Without that of their source, it knows only its own flags."""
        if source is None:
            defaults = Recipe().analysis()
            assumed = tuple(name for name, value in self.analysis().items() if value == defaults[name])
            return replace(self, assumed=assumed)
        first, own = source.tokenizer, self.tokenizer
        both = replace(
            first,
            stop_words=tuple(dict.fromkeys([*first.stop_words, *own.stop_words])),
            lowercase=first.lowercase or own.lowercase,
            fold=first.fold or own.fold,
            min_token_length=max(first.min_token_length, own.min_token_length),
            drop_numbers=first.drop_numbers or own.drop_numbers,
        )
        assumed = tuple(name for name in source.assumed if name in source.analysis())
        return replace(self, tokenizer=both, keywords=source.keywords, assumed=assumed)

    def cuts_like(self, other: "Recipe") -> bool:
        """Says whether the two may well cut a text into the same words, before any filter."""
        mine, theirs = self.analysis(), other.analysis()
        known = {"analyzer", "entries", "keywords"} - {*self.assumed, *other.assumed}
        return all(_agree(name, mine[name], theirs[name]) for name in known)

    def left_open(self, reads_tokens: bool) -> tuple[str, ...]:
        """Gives the assumed settings that a run with this dictionary does not use, and so does not settle."""
        unused = {*_SPENT, *(self.analysis() if reads_tokens else ())}
        return tuple(name for name in self.assumed if name in unused)

    def notes(self, folder: str) -> list[str]:
        values = self.values()
        assumed = [_spelt(name, values[name]) for name in self.assumed if name not in _SPENT]
        if not assumed:
            return []
        return [
            f"The dictionary {folder} does not record all of its settings, so these were assumed: "
            f"{', '.join(assumed)}. Give any that was different when it was made."
        ]

    def tokenize_arguments(self) -> dict[str, Any]:
        """Gives the arguments of `Tokenize`, but for the keywords."""
        arguments = {argument_name(name): value for name, value in vars(self.tokenizer).items()}
        # The part of speech keeps a phrase's last word from being read as one.
        arguments["user_dict"] = [
            f"{word}\tx" if frequency is None else f"{word}\t{frequency}" for word, frequency in self.tokenizer.entries
        ]
        return arguments


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def _kind_of(value: object) -> type:
    return float if type(value) is int else type(value)


def _agree(name: str, stored: Any, given: Any) -> bool:
    if stored == given:
        return True
    if name == "analyzer":  # An analyzer has several names.
        are_trusted = not isinstance(stored, StoredName) and not isinstance(given, StoredName)
        return are_trusted and resolve_analyzer(stored) is resolve_analyzer(given)
    return name in ("entries", "stop_words") and set(stored) == set(given)


def _conflict(name: str, stored: Any, given: Any) -> str:
    if name in _WORD_LISTS and stored:
        return f"other words than those of this `{argument_name(name)}`"
    if name in _WORD_LISTS or isinstance(stored, bool):
        return _spelt(name, stored)
    return f"{_spelt(name, stored)}, not {_text_of(given)}"


def _spelt(name: str, value: Any) -> str:
    setting = f"`{argument_name(name)}`"
    if name in _WORD_LISTS or isinstance(value, bool) or value is None:
        return setting if value else f"no {setting}"
    return f"{setting} {_text_of(value)}"


def _text_of(value: Any) -> str:
    return "none" if value is None else str(value).removesuffix(".0")
