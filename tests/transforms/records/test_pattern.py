import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_pipeline.transforms.core.arrays import Spans
from beam_pipeline.transforms.records.formats import pattern as patterns
from tests.support.examples import examples

atoms = st.sampled_from(["a", "B", "名", " ", ".", r"\S", r"\w", "[^a]", "[a名]"])
repeats = st.sampled_from(["", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{1,2}", "{0,2}?"])


def sequences(parts):
    return st.lists(st.tuples(parts, repeats).map("".join), min_size=1, max_size=3).map("".join)


def groups(inner):
    return sequences(
        st.tuples(
            st.sampled_from(["(", "(?:"]), st.lists(inner, min_size=1, max_size=2).map("|".join), st.just(")")
        ).map("".join)
        | atoms
    )


expressions = st.tuples(
    st.sampled_from(["", "", "(?i)", "^", r"\b"]),
    st.recursive(sequences(atoms), groups, max_leaves=4),
    st.sampled_from(["", "$"]),
).map("".join)


def groups_found(pattern, lines):
    block = Spans.of([line.encode() for line in lines])
    spans = patterns.group_spans(pattern, block).tolist()
    return [[block.data[start:end].decode() if start >= 0 else None for start, end in row] for row in spans]


def expected(pattern, lines):
    return [
        [found[0], *found.groups()] if (found := pattern.search(line)) else [None] * (pattern.groups + 1)
        for line in lines
    ]


@settings(max_examples=examples(150))
@given(expressions, st.lists(st.text("aab名 😀", max_size=7), min_size=5, max_size=20))
def test_the_compiled_search_equals_pythons(expression, lines):
    pattern = re.compile(expression)
    assert groups_found(pattern, lines) == expected(pattern, lines)


@pytest.mark.parametrize("expression", [r"^(?:(a)b)+(名)", r"(a)(?=b)"])
def test_what_it_leaves_to_python(expression):
    pattern, lines = re.compile(expression), ["ab" * 9000 + "名", "名ab", ""]
    assert groups_found(pattern, lines) == expected(pattern, lines)


def test_an_access_logs_pattern_is_compiled():
    assert patterns._program_of(re.compile(r'^(\S+) \S+ (\S+) \[(.*?)\] "(?:GET|POST) ([^"]*) HTTP/[\d.]+" (\d{3})'))
