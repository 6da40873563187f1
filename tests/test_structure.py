"""The shape of the source: imports run one way, and the reading of a row stays short."""

import sys
from graphlib import TopologicalSorter

import grimp

from beam_pipeline.transforms.records.formats import FORMATS
from beam_pipeline.transforms.records.spec import INPUT_FORMATS
from tests.support.running import read, write


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions count too. The sorter raises an error that names the circle."""
    graph = grimp.build_graph("beam_pipeline", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_a_dozen_files_at_most_lie_under_the_reading_of_a_row(here):
    """The files of `storage`, `core` and the kernels serve every subject, and are not counted."""
    path = write("log.tsv", "user\ttext\nmei\t跑男.mp4\n")
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        records, _ = read(path, user_field="user")
    finally:
        sys.setprofile(None)
    assert len(records) == 1
    assert 5 < len([name for name in files if "/transforms/records/" in name and "/tests/" not in name]) <= 12


def test_every_format_but_the_self_describing_one_can_be_named():
    assert set(INPUT_FORMATS) == FORMATS.keys() - {"w3c"} | {"auto"}
