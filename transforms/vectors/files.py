"""The files that hold a dictionary."""

import io
from collections.abc import Iterable
from typing import Any

from beam_pipeline.transforms.outputs.formats import OutputFormat
from beam_pipeline.transforms.sequencefile.writables import java_class_of, writable
from beam_pipeline.transforms.sequencefile.writer import Compression, SequenceFileWriter
from beam_pipeline.transforms.vectors.dictionary import Dictionary

_KEY_OF_DOCUMENT_COUNT = -1


def dictionary_files(dictionary: Dictionary, output_format: OutputFormat) -> dict[str, bytes]:
    """Gives the files by their paths in the result: Mahout's four SequenceFiles, or one table in another format."""
    if output_format.name != "sequencefile":
        table = dictionary.to_arrow()
        stream = io.BytesIO()
        writer = output_format.writer(stream, table.schema)
        writer.write(table)
        writer.finish()
        return {f"dictionary.{output_format.name}": stream.getvalue()}
    terms = dictionary.terms.to_pylist()
    frequencies = list(enumerate(dictionary.document_frequencies.tolist()))
    if dictionary.settings.max_ngram_size > 1:
        word_counts = "wordcount/ngrams/part-r-00000"
        kind = "Double"
        values = dictionary.scores
    else:
        word_counts = "wordcount/part-r-00000"
        kind = "Long"
        values = dictionary.counts
    return {
        "dictionary.file-0": _sequence_file("Text", "Int", ((term, index) for index, term in enumerate(terms))),
        "frequency.file-0": _sequence_file("Int", "Long", frequencies),
        "df-count/part-r-00000": _sequence_file(
            "Int", "Long", [(_KEY_OF_DOCUMENT_COUNT, dictionary.documents), *frequencies]
        ),
        word_counts: _sequence_file("Text", kind, zip(terms, values.tolist(), strict=True)),
    }


def _sequence_file(key_kind: str, value_kind: str, pairs: Iterable[tuple[Any, Any]]) -> bytes:
    key_class = java_class_of(key_kind)
    value_class = java_class_of(value_kind)
    stream = io.BytesIO()
    writer = SequenceFileWriter(stream, key_class, value_class, Compression())
    encode_key = writable(key_class).encode
    encode_value = writable(value_class).encode
    for key, value in pairs:
        writer.append(encode_key(key), encode_value(value))
    writer.finish()
    return stream.getvalue()
