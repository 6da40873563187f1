"""From an analyzer's name to an analyzer."""

import copy
import pkgutil
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any

from beam_pipeline.transforms.analysis.protocol import Analyzer, AnalyzerChoice
from beam_pipeline.transforms.errors import PipelineError

ENTRY_POINT_GROUP = "beam_pipeline.analyzers"

_BUILT_IN = {
    "jieba": "beam_pipeline.transforms.analysis.chinese:Jieba",
    "jieba-search": "beam_pipeline.transforms.analysis.chinese:JiebaSearch",
    "jieba-chars": "beam_pipeline.transforms.analysis.chinese:JiebaChars",
    "jieba-python": "beam_pipeline.transforms.analysis.chinese:JiebaPython",
    "standard": "beam_pipeline.transforms.analysis.lucene:Standard",
    "cjk": "beam_pipeline.transforms.analysis.lucene:Cjk",
    "whitespace": "beam_pipeline.transforms.analysis.lucene:Whitespace",
    "keyword": "beam_pipeline.transforms.analysis.lucene:WholeText",
}
_JAVA_NAMES = {
    "org.apache.mahout.vectorizer.DefaultAnalyzer": "standard",
    "org.apache.lucene.analysis.standard.StandardAnalyzer": "standard",
    "org.apache.lucene.analysis.cjk.CJKAnalyzer": "cjk",
    "org.apache.lucene.analysis.WhitespaceAnalyzer": "whitespace",
    "org.apache.lucene.analysis.core.WhitespaceAnalyzer": "whitespace",
    "org.apache.lucene.analysis.KeywordAnalyzer": "keyword",
    "org.apache.lucene.analysis.core.KeywordAnalyzer": "keyword",
}
_ALIASES = _JAVA_NAMES | {java.rpartition(".")[2]: name for java, name in _JAVA_NAMES.items()}


class StoredName(str):
    """The name of an analyzer that only a data file has given. It is never imported."""


def resolve_analyzer(choice: AnalyzerChoice) -> Callable[[], Analyzer]:
    """Gives what builds the analyzer. No class is called, so this is cheap enough to call before launch."""
    if isinstance(choice, StoredName):
        raise PipelineError(
            f"The dictionary was made with the analyzer {str(choice)!r}, which is neither built in nor installed. "
            "A data file never chooses code to run, so if you trust it, name it again with `analyzer`."
        )
    if isinstance(choice, str):
        return _named(choice)
    if not hasattr(choice, "tokenize"):
        if isinstance(choice, type) or not callable(choice):
            raise PipelineError(f"The analyzer {name_of(choice)} cannot be used: it has no tokenize(text) method.")
        return choice
    if isinstance(choice, type):
        return choice
    try:
        own_copy: Any = copy.deepcopy(choice)  # Keywords are added to it, and must not reach the user's instance.
    except TypeError as error:
        raise PipelineError(
            f"This instance of {name_of(choice)} cannot be copied to the workers ({error}). "
            "Give its class, and each worker builds its own."
        ) from None
    return lambda: own_copy


def is_installed(name: str) -> bool:
    """Says whether a name that a data file holds may be used. Any other would let that file choose code to run."""
    return _ALIASES.get(name, name.lower()) in _BUILT_IN or name in entry_points(group=ENTRY_POINT_GROUP).names


def name_of(choice: AnalyzerChoice) -> str:
    return choice if isinstance(choice, str) else getattr(choice, "__name__", type(choice).__name__)


def _named(name: str) -> Callable[[], Analyzer]:
    target = _BUILT_IN.get(_ALIASES.get(name, name.lower()))
    cause = ""
    if target is None:
        installed = {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
        target = installed.get(name, name)
    if ":" in target:
        try:
            factory: Callable[[], Analyzer] = pkgutil.resolve_name(target)
        except (ImportError, AttributeError, ValueError) as error:
            cause = f" ({error})"
        else:
            if callable(factory) and (not isinstance(factory, type) or hasattr(factory, "tokenize")):
                return factory
            cause = " (it is not a class with a tokenize(text) method)"
    known = ", ".join([*_BUILT_IN, *sorted(entry_points(group=ENTRY_POINT_GROUP).names)])
    raise PipelineError(f"The analyzer {name!r} cannot be used{cause}. Choose one of {known}, or give module:Class.")


def build_analyzer(choice: AnalyzerChoice) -> Analyzer:
    return resolve_analyzer(choice)()


def prepare_for_forking(choice: AnalyzerChoice) -> None:
    """Lets the analyzer's class load what this process's forked workers can then share."""
    prepare = getattr(resolve_analyzer(choice), "before_forking", None)
    if prepare:
        prepare()
