"""Writes the report's variants.js: `python -m tests.report.variants`. A test checks that it is up to date."""

import json
import re
import textwrap
import unicodedata

import pyarrow as pa

from beam_pipeline.transforms.tagging.folding import keys_of
from tests.support.tools import ROOT

PATH = ROOT / "transforms/results/report/variants.js"
_SCRIPT = """\
// The letters that the matcher folds further than Unicode does. Most come from OpenCC's tables (Apache 2.0).
// tests/report/variants.py writes this file.
"use strict";

const VARIANTS = new Map([
  ...%s,
  ...`
%s`.match(/\\S\\S/gu).map((pair) => [...pair]),
]);
"""


def script():
    letters = [chr(point) for point in (*range(0x80, 0x530), *range(0x3400, 0xA000)) if chr(point).isalpha()]
    letters = [
        one for one in letters if re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", one)).lower() == one
    ]
    folded = {one: key for one, key in zip(letters, keys_of(pa.array(letters)).to_pylist(), strict=True) if key != one}
    pairs = "".join(one + key for one, key in folded.items() if len(key) == 1)
    others = json.dumps([pair for pair in folded.items() if len(pair[1]) != 1], ensure_ascii=False)
    return _SCRIPT % (others, "\n".join(textwrap.wrap(pairs, 100)))


if __name__ == "__main__":
    PATH.write_text(script(), encoding="utf-8")
