"""Compiles every kernel, so that no later run has to: `python -m beam_pipeline.transforms.precompile`.

A kernel is compiled when it is first called, for the types of that call. So this gives each a little real work.
"""

import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.analysis.phrases import PhraseJoiner
from beam_pipeline.transforms.analysis.vocabulary import compile_word_frequencies
from beam_pipeline.transforms.core.arrays import read_only, string_hashes
from beam_pipeline.transforms.kernels.json_records import find_seam
from beam_pipeline.transforms.outputs.formats import VECTOR_SIZE, OutputFormat
from beam_pipeline.transforms.outputs.jsontext import to_json
from beam_pipeline.transforms.records.read import checked_columns, read_item
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.work import Piece, WorkItem
from beam_pipeline.transforms.sequencefile.writer import Compression
from beam_pipeline.transforms.storage.listing import list_files
from beam_pipeline.transforms.tagging.matcher import load_kernels


def compile_all() -> None:
    load_kernels()
    string_hashes(pa.array(["user"]))
    to_json(pa.array([{"text": "a"}]))
    compile_word_frequencies()
    list(PhraseJoiner(pa.array(["a b"])).tokenize("a b", str.split))
    with tempfile.TemporaryDirectory() as name:
        _compile_readers_and_writers(Path(name))


def _compile_readers_and_writers(folder: Path) -> None:
    (folder / "log.tsv").write_text("user\ttext\n1\ta\n")
    (folder / "log.json").write_text('[{"text": "a"}]')
    _read(InputSpec.of(folder / "log.tsv"))
    _read(InputSpec.of(folder / "log.tsv", pattern="(?P<text>.*)"))
    _read(InputSpec.of(folder / "log.json"))
    find_seam(read_only(np.zeros(1, np.uint8)), 0)
    batches = {
        "tokens": pa.record_batch({"id": ["1"], "tokens": [["a"]]}),
        "vectors": pa.record_batch({"id": ["1"], "indices": pa.array([[0]], pa.list_(pa.int32())), "values": [[1.0]]}),
    }
    for (name, batch), compression in product(batches.items(), ("zlib", "none")):
        with (folder / f"{name}-{compression}").open("wb") as stream:
            writer = OutputFormat("sequencefile", Compression.parse(compression)).writer(stream, batch.schema)
            writer.write(batch.replace_schema_metadata({VECTOR_SIZE: "1"}))
            writer.finish()
    _read(replace(InputSpec.of(folder / "tokens-*"), takes_tokens=True))


def _read(spec: InputSpec) -> None:
    files = list_files(spec.inputs)
    list(read_item(WorkItem(0, list(map(Piece, files)), columns=checked_columns(files, spec)), spec))


if __name__ == "__main__":
    compile_all()
