"""The column operations that read a keyword table give what plain Python would."""

import random
import sys

import pyarrow as pa
import pytest
from bson.datetime_ms import DatetimeMS

from beam_pipeline import Keyword, PipelineError
from beam_pipeline.transforms.core.spreadsheet import guarded, tsv_bytes
from beam_pipeline.transforms.keywords.cells import cell_text, cleaned
from beam_pipeline.transforms.keywords.source import KeywordSource, read_table
from beam_pipeline.transforms.keywords.table import KeywordTable
from tests.support.running import write


def test_a_column_is_cleaned_as_its_cells_are():
    odd = [chr(point) for point in range(sys.maxunicode + 1) if chr(point).isspace() or point < 256]
    cells = [f"{sign} a{sign}b{sign}" for sign in [*odd, "\ufeff", "\u200b", "跑"]]
    assert cleaned(pa.array(cells)).to_pylist() == list(map(cell_text, cells))


def test_a_table_is_sorted_and_distinct_whatever_its_keywords_share():
    pick = random.Random(1)
    rows = [Keyword("".join(pick.choices("a跑é", k=pick.randint(1, 9))), pick.choice("xy")) for _ in range(3000)]
    assert list(KeywordTable.of(rows)) == sorted(set(rows))


def test_a_place_counts_blank_lines_headers_and_breaks_in_cells(here):
    rows = KeywordSource.of(write("k.csv", 'n,c\n"a\nb",2\n\nn,c\nd,"[2,3]"\nc,n\n4,e\n')).rows()
    found = [(place.rpartition(", ")[2], *keyword[:2]) for place, keyword in rows]
    assert found == [("line 2", "a b", "2"), ("line 6", "d", "2"), ("line 6", "d", "3"), ("line 8", "e", "4")]


def test_the_header_and_the_line_numbers_last_through_a_large_file(here):
    table = read_table(write("k.tsv", "c\tn\n" + f"2\t{'a' * 200}\n" * 50_000 + "\tb\n"))
    assert list(table) == [Keyword("a" * 200, "2")]
    assert table.notes[0].endswith("line 50002.")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("k.csv", "n,c,rule\na,2,odd\nb,2,,extra\n"),
        ("k.csv", "n,c,rule\na,2,odd\n" + "b,2\n" * 30 + '"b,2\n'),
        ("k.jsonl", '{"n": "a", "c": 2}\n{"n": ["b"], "c": 2}\n7'),
    ],
)
def test_the_first_fault_is_the_one_that_is_named(here, name, content):
    with pytest.raises(PipelineError, match="line 2: "):
        read_table(write(name, content))


def test_only_risky_cells_are_guarded():
    cells = pa.array(["-skipped", "", "=a", None, " +1", "'tis", "（a", "＠a", ""])[1:]
    assert guarded(cells).to_pylist() == ["", "'=a", None, "' +1", "'tis", "（a", "'＠a", ""]
    assert tsv_bytes(pa.table({"a": ["=x", "y"], "b": [1, 2]})) == b"a\tb\n'=x\t1\ny\t2\n"


def test_foreign_fields_and_late_shapes_of_documents(mongo):
    never = DatetimeMS(2**62)
    early = [{"n": "a", "c": 2, "added": never, "a.b": 1, "$x": 1} for _ in range(150)]
    mongo.db.file_keyword.insert_many([*early, {"Key_Word": "b", "类别": [2, 3], "seen": never}])
    assert list(read_table(mongo.uri())) == [Keyword("a", "2"), Keyword("b", "2"), Keyword("b", "3")]
