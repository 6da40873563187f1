"""Sound archives and workbooks that hold more than their rows."""

import io
import re
import tarfile

import openpyxl
import pytest
from openpyxl.styles import Font

from beam_pipeline import PipelineError
from beam_pipeline.transforms.records import magic
from beam_pipeline.transforms.records.read import read_item
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.work import Piece, WorkItem
from beam_pipeline.transforms.storage.listing import list_files
from tests.support.files import workbook, zipped
from tests.support.running import read, write

LOG = b"user,text\n1,a\n"
THUMBNAILS = magic.OFFICE_DOCUMENT + bytes(600)


def texts_and_notes(name, data):
    write(name, data)
    spec = InputSpec.of(name)
    *batches, metrics = read_item(WorkItem(0, list(map(Piece, list_files(spec.inputs))), columns=("text",)), spec)
    return [text for batch in batches for text in batch["text"].to_pylist()], sorted(metrics.notes)


def test_what_windows_leaves_in_a_folder_is_skipped(here):
    write("logs/a.zip", zipped({"Thumbs.db": THUMBNAILS, "b/desktop.ini": "[.ShellClassInfo]\n", "b/a.csv": LOG}))
    write("logs/Thumbs.db", THUMBNAILS)
    records, rejects = read("logs", user_field="user")
    assert ([record.text for record in records], rejects) == (["a"], [])


@pytest.mark.parametrize(("method", "words"), [(9, "Deflate64"), (98, "PPMd"), (77, "corrupt|as a workbook")])
@pytest.mark.parametrize("data", [zipped({"a.csv": LOG}), workbook({"a": [["text"], ["a"]]})], ids=["zip", "xlsx"])
def test_a_method_that_python_lacks_is_named(data, method, words):
    changed = re.sub(rb"(?s)(PK\x03\x04.{4}|PK\x01\x02.{6})\x08", lambda found: found[1] + bytes([method]), data)
    with pytest.raises(PipelineError, match=words):
        texts_and_notes("a.zip", changed)


def tar_with_link(target):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        (file := tarfile.TarInfo(target)).size = len(LOG)
        archive.addfile(file, io.BytesIO(LOG))
        link = tarfile.TarInfo("b.csv")
        link.type, link.linkname = tarfile.LNKTYPE, target
        archive.addfile(link)
    return data.getvalue()


def test_a_hard_link_counts_once_and_is_never_lost(here):
    texts, (note,) = texts_and_notes("a.tar", tar_with_link("a.csv"))
    assert texts == ["a"]
    assert "a.tar, such as b.csv" in note
    with pytest.raises(PipelineError, match="hard link"):
        texts_and_notes("a.tar", tar_with_link(".snapshot/a.csv"))


def saved(book):
    book.save(data := io.BytesIO())
    return data.getvalue()


def test_only_cells_with_values_count_towards_the_limit(here):
    book = openpyxl.load_workbook(io.BytesIO(workbook({"log": [["text"], ["a"]]})))
    book["log"]["Z1048576"].font = book["log"]["XFD1"].font = Font(bold=True)
    assert texts_and_notes("a.xlsx", saved(book)) == (["a"], [])
    book["log"]["Z1048576"] = "far"
    with pytest.raises(PipelineError, match="spans more"):
        texts_and_notes("a.xlsx", saved(book))


def test_a_hidden_sheet_is_left_out_with_a_note(here):
    book = openpyxl.load_workbook(io.BytesIO(workbook({"new": [["text"], ["a"]], "old": [["text"], ["b"]]})))
    book["old"].sheet_state = "hidden"
    texts, (note,) = texts_and_notes("a.xlsx", saved(book))
    assert texts == ["a"]
    assert "hidden" in note
