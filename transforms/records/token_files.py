"""Reading `tokenized-documents`, whose tokens stay as they are, even those with spaces in them."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.batches import slices_of
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.model import TOKENIZED
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import CHUNK_BYTES
from beam_pipeline.transforms.records.work import Piece
from beam_pipeline.transforms.sequencefile.reader import SequenceFileReader
from beam_pipeline.transforms.sequencefile.writables import STRING_TUPLE, decode_tuples, writable
from beam_pipeline.transforms.storage.changes import blaming_changes, changed, check_hadoop_checksums, has_grown
from beam_pipeline.transforms.storage.model import File
from beam_pipeline.transforms.storage.parts import batches_in

TOKEN_TABLES = (".jsonl", ".parquet")  # These are read whole, as each is the part of one work item.
_HEADER_BYTES = 256
_TOKEN_LISTS = pa.list_(pa.string())


def tokens_or_itself(name: str) -> str:
    """Returns the folder of tokens in a whole result of `tokenize` or of Mahout, and any other name as it is."""
    inner = f"{name.rstrip('/')}/{TOKENIZED}"
    return inner if storage.file_system(inner).is_folder(inner) else name


def holds_tokens(file: File, spec: InputSpec) -> bool:
    """Says whether a file has tokens. A SequenceFile shows it by its class, and our own tables by their folder."""
    if not spec.takes_tokens or not file.size:
        return False
    if file.path.endswith(TOKEN_TABLES):
        return file.path.split("/")[-2] == TOKENIZED
    if spec.input_format not in ("auto", "sequencefile"):
        return False
    with blaming_changes(file), storage.open_file(file.path) as stream:
        head = stream.read(_HEADER_BYTES)
    return head.startswith(b"SEQ") and STRING_TUPLE.encode() in head


def token_batches(piece: Piece) -> Iterator[pa.RecordBatch]:
    """Yields the piece's documents, as batches of `id` and `tokens`."""
    file = piece.file
    with blaming_changes(file), storage.open_file(file.path) as stream:
        check_hadoop_checksums(file, piece.start, piece.end)
        read = _from_table if file.path.endswith(TOKEN_TABLES) else _from_sequence_file
        try:
            for ids, tokens in read(stream, piece):
                names = list(map(_id_text, ids))
                yield pa.record_batch({"id": pa.array(names, pa.string()), "tokens": tokens.cast(_TOKEN_LISTS)})
        except PipelineError:
            raise
        except (ValueError, KeyError, TypeError, OSError, pa.ArrowException) as error:
            raise PipelineError(f"{file.path} is damaged, or does not hold ids and tokens in UTF-8: {error}") from error
    if has_grown(file):
        raise changed(file)


def _id_text(key: object) -> str:
    if isinstance(key, bytes):
        return key.decode()
    return "" if key is None else str(key)


def _from_sequence_file(stream: BinaryIO, piece: Piece) -> Iterator[tuple[list[Any], pa.Array]]:
    reader = SequenceFileReader(stream, piece.file.path)
    key_of = writable(reader.header.key_class).decode
    for keys, values, _ in reader.chunks(piece.start, piece.end):
        with reader.naming_damage():
            yield list(map(key_of, keys.pieces())), decode_tuples(values)


def _from_table(stream: BinaryIO, piece: Piece) -> Iterator[tuple[list[Any], pa.Array]]:
    for batch in batches_in(piece.file.path, pa.schema({"id": pa.string(), "tokens": _TOKEN_LISTS})):
        if batch["tokens"].null_count:
            raise ValueError("a row has no tokens")
        for rows in slices_of(batch, CHUNK_BYTES):
            yield rows["id"].to_pylist(), rows["tokens"]
