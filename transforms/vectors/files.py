"""The files that hold a dictionary. They are written a slice at a time, so none is ever whole in memory."""

from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.outputs.folder import Content, json_bytes
from beam_pipeline.transforms.outputs.formats import OutputFormat
from beam_pipeline.transforms.sequencefile.writables import encode_numbers, encode_texts, java_class_of
from beam_pipeline.transforms.sequencefile.writer import Compression, SequenceFileWriter
from beam_pipeline.transforms.vectors.dictionary import Dictionary
from beam_pipeline.transforms.vectors.recipe import Recipe
from beam_pipeline.transforms.vectors.stored import (
    KEY_OF_DOCUMENT_COUNT,
    NGRAM_COLUMNS,
    NGRAM_COUNTS,
    SETTINGS,
    SETTINGS_VERSION,
)

_SLICE_ROWS = 65_536

_Column = tuple[str, pa.Array | Array]  # This is the short name of a Writable, and the values to write as that.


def files_for_reuse(dictionary: Dictionary, recipe: Recipe) -> dict[str, Content]:
    """Gives the files that a later run needs beside those of the dictionary."""
    head = {
        "format_version": SETTINGS_VERSION,
        "documents": dictionary.documents,
        "fingerprint": dictionary.fingerprint,
    }
    files: dict[str, Content] = {SETTINGS: json_bytes(head | recipe.to_json())}
    if dictionary.settings.max_ngram_size > 1:
        table = pa.record_batch([dictionary.counts, dictionary.scores], NGRAM_COLUMNS)
        files[NGRAM_COUNTS] = partial(_write_table, table, OutputFormat("parquet"))
    return files


def dictionary_files(dictionary: Dictionary, output_format: OutputFormat) -> dict[str, Content]:
    """Gives the files by their paths in the result: Mahout's four SequenceFiles, or one table in another format."""
    if output_format.name != "sequencefile":
        return {f"dictionary.{output_format.name}": partial(_write_table, dictionary.to_arrow(), output_format)}
    terms = ("Text", dictionary.terms)
    ids = np.arange(len(dictionary), dtype=np.int32)
    frequencies = dictionary.document_frequencies
    values: _Column
    if dictionary.settings.max_ngram_size > 1:
        word_counts = "wordcount/ngrams/part-r-00000"
        values = ("Double", dictionary.scores)
    else:
        word_counts = "wordcount/part-r-00000"
        values = ("Long", dictionary.counts)
    return {
        "dictionary.file-0": partial(_write_pairs, terms, ("Int", ids)),
        "frequency.file-0": partial(_write_pairs, ("Int", ids), ("Long", frequencies)),
        "df-count/part-r-00000": partial(
            _write_pairs,
            ("Int", np.insert(ids, 0, KEY_OF_DOCUMENT_COUNT)),
            ("Long", np.insert(frequencies, 0, dictionary.documents)),
        ),
        word_counts: partial(_write_pairs, terms, values),
    }


def _write_table(table: pa.RecordBatch, output_format: OutputFormat, stream: BinaryIO) -> None:
    writer = output_format.writer(stream, table.schema)
    for start in range(0, len(table), _SLICE_ROWS):
        writer.write(table.slice(start, _SLICE_ROWS))
    writer.finish()


def _write_pairs(keys: _Column, values: _Column, stream: BinaryIO) -> None:
    writer = SequenceFileWriter(stream, java_class_of(keys[0]), java_class_of(values[0]), Compression())
    for columns in zip(_serialized_slices(*keys), _serialized_slices(*values), strict=True):
        writer.extend(*columns)
    writer.finish()


def _serialized_slices(kind: str, column: pa.Array | Array) -> Iterator[pa.Array]:
    for start in range(0, len(column), _SLICE_ROWS):
        some = column[start : start + _SLICE_ROWS]
        yield encode_texts(some) if kind == "Text" else encode_numbers(some, kind)
