"""Mahout 0.9's flags, as tables of our own. A flag that would change the result is honoured, or refused by name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms.core.settings import Flag

NO_EFFECT = "It only tunes Hadoop, and has no effect"
PLAIN_FILTER = "org.apache.mahout.text.PrefixAdditionFilter"
CLUSTERING_COMMANDS = ("kmeans", "clusterdump")
_PATHS = {"input": "-i", "output": "-o", "overwrite": "-ow"}
_SEQ2SPARSE = _PATHS | {
    "analyzer": "-a --analyzerName",
    "min_support": "-s --minSupport",
    "min_df": "-md --minDF",
    "max_df_percent": "-x --maxDFPercent",
    "max_df_sigma": "-xs --maxDFSigma",
    "max_ngram_size": "-ng --maxNGramSize",
    "min_llr": "-ml --minLLR",
    "weight": "-wt",
    "norm": "-n",
    "log_normalize": "-lnorm --logNormalize",
    "named_vector": "-nv --namedVector",
    "sequential_access_vector": "-seq --sequentialAccessVector",
}
_REFUSED = {
    "-u": "the vector must be the value",
    "--useKey": "the vector must be the value",
    "--startPhase": "a job here always runs whole",
    "--endPhase": "a job here always runs whole",
    "-libjars": "no Java runs here. Give a Python analyzer as -a module:Class",
    "-files": "there is no distributed cache. Give --user_dict or --stop_words",
    "-archives": "there is no distributed cache. Give --user_dict or --stop_words",
    "-conf": "Hadoop's settings come from HADOOP_CONF_DIR",
    "-fs": "a path names its own storage, as in hdfs:///logs",
}
_PATH_PROPERTIES = {"mapred.input.dir": "input", "mapred.output.dir": "output"}
_TUNING_PROPERTY = re.compile(
    r"(mapred|mapreduce|yarn|dfs|io|hadoop\.tmp)\.(?!.*(output(\.fileoutputformat)?\.compress|pathFilter))"
)


def _flag(name: str, spellings: str, help: str, default: object = None, **details: Any) -> Flag:
    return Flag(name, help, default, spellings=tuple(spellings.split()), **details)


def _switch(name: str, spellings: str, help: str) -> Flag:
    return _flag(name, spellings, help, False, kind=bool)


_CHUNK_SIZE = _flag("chunk_size", "-chunk --chunkSize", NO_EFFECT)
_TEMP_DIR = _flag("temp_dir", "--tempDir", NO_EFFECT)
_DUMPED = [
    _flag("input", "-i", "A SequenceFile, a folder of them, or a glob", required=True, is_place=True),
    _flag("output", "-o", "The file to write. Default: print", is_place=True),
    _TEMP_DIR,
]
SEQDIRECTORY = [
    _flag("input", "-i", "A folder of documents", repeats=True, is_place=True),
    _flag("output", "-o", "Folder for the SequenceFiles", is_place=True),
    _switch("overwrite", "-ow", "Replace earlier SequenceFiles there, once the new ones are whole"),
    _flag("encoding", "-c --charset", "Encoding of the documents", "utf-8"),
    _flag("key_prefix", "-prefix --keyPrefix", "Put this before each document's path", ""),
    _flag(
        "method",
        "-xm",
        "With sequential the files are named chunk-N and not compressed, and each line ends with a line feed",
        "mapreduce",
        choices=("mapreduce", "sequential"),
    ),
    _flag("file_filter_class", "-filter --fileFilterClass", "Only the default is taken. Use a glob", PLAIN_FILTER),
    _CHUNK_SIZE,
    _TEMP_DIR,
]
SEQDUMPER = [
    *_DUMPED,
    _flag("substring", "-b", "Print only this many characters of each value", kind=int),
    _switch("count", "-c", "Print only the number of records"),
    _flag("limit", "-n --numItems", "Print at most this many records of each file", kind=int),
    _switch("facets", "-fa", "Also print how often each key occurs"),
    _switch("quiet", "-q", "Print only the records"),
]
VECTORDUMP = [
    *_DUMPED,
    _flag("dictionary", "-d", "The file, or a glob of files, that names the terms", is_place=True),
    _flag("dictionary_type", "-dt --dictionaryType", "Its format", "text", choices=("text", "sequencefile")),
    _switch("print_key", "-p --printKey", "Print each key, and a tab, before its vector"),
    _switch("sort_vectors", "-sort --sortVectors", "Print the heaviest entries first"),
    _flag("vector_size", "-vs --vectorSize", "Print at most this many entries of each vector", kind=int),
    _flag("limit", "-ni --numItems", "Print at most this many vectors", kind=int),
    _flag("filter", "-fi", "Of the vectors that have names, print only this one", repeats=True),
    _switch("csv", "-c", "Print every entry, zeros too, as CSV"),
    _switch("names_as_comments", "-n --namesAsComments", "In CSV, print each vector's name above it"),
    _switch("name_only", "-N --nameOnly", "Print only the names"),
    _switch("size_only", "-sz --sizeOnly", "Print only the sizes"),
    _switch("quiet", "-q", "Print the limit first, as Mahout does"),
]


def seq2sparse_flags(vectorize_flags: Sequence[Flag]) -> list[Flag]:
    """Gives those of `vectorize`'s flags that Mahout has, and those that only Mahout has."""
    by_name = {flag.name: flag for flag in vectorize_flags}
    by_name["analyzer"] = replace(by_name["analyzer"], default="standard")
    shared = [replace(by_name[name], spellings=tuple(spelt.split())) for name, spelt in _SEQ2SPARSE.items()]
    return [*shared, _CHUNK_SIZE, _flag("num_reducers", "-nr --numReducers", NO_EFFECT)]


def in_our_spelling(words: Sequence[str], flags: Sequence[Flag]) -> Iterator[str]:
    """Gives a call of Mahout's with our names for the flags. Other words, such as Beam's flags, stay as they are."""
    by_spelling = {
        spelling: flag for flag in flags if flag.spellings for spelling in (*flag.spellings, f"--{flag.name}")
    }
    rest = list(words)
    while rest:
        word = rest.pop(0)
        name, equals, value = word.partition("=")
        if word.startswith("-D"):
            yield from _flags_of_property(word[2:] or (rest.pop(0) if rest else ""))
        elif name in _REFUSED:
            raise FlagError(f"{name} cannot be honoured: {_REFUSED[name]}.")
        elif name not in by_spelling:
            if re.match(r"-[a-zA-Z]", name) and name != "-h":
                raise FlagError(f"{name} is not a flag of this command. See --help.")
            yield word
        elif equals:
            yield f"--{by_spelling[name].name}={value}"
        else:
            yield from _with_values(by_spelling[name], rest)


def _with_values(flag: Flag, rest: list[str]) -> list[str]:
    """Takes the flag's values off the words that follow it. A value may be a negative number."""
    values: list[str] = []
    while rest and not re.match(r"-\D", rest[0]) and (flag.repeats or not values):
        values.append(rest.pop(0))
    if flag.kind is bool:
        # vectordump's switches take a word, and any word turns them on.
        is_off = values == ["false"] and flag not in VECTORDUMP
        return [f"--{flag.name}={str(not is_off).lower()}"]
    return [f"--{flag.name}={value}" for value in values] or [f"--{flag.name}"]


def _flags_of_property(setting: str) -> list[str]:
    name, _, value = setting.partition("=")
    if name in _PATH_PROPERTIES:
        return [f"--{_PATH_PROPERTIES[name]}={value}"]
    if not _TUNING_PROPERTY.match(name):
        raise FlagError(f"-D{name} may change the result, and cannot be honoured. See --help for our own flags.")
    return []
