"""plain_tag.py LOG KEYWORDS OUT: jieba, then a Bloom probe for each token. Prints its seconds, start-up left out."""

import hashlib
import struct
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import jieba
import pyarrow as pa
import pyarrow.parquet as pq
from bitarray import bitarray

BITS, HASHES = 20_000_000, 6


def positions(word: str) -> list[int]:
    first, step = struct.unpack("QQ", hashlib.md5(word.encode()).digest())
    return [(first + index * step) % BITS for index in range(HASHES)]


log, table, out = sys.argv[1:]
Path(out, "tagged").mkdir(parents=True)
jieba.dt.tmp_dir = out
filters: defaultdict[str, bitarray] = defaultdict(lambda: bitarray(BITS))
for line in Path(table).read_text(encoding="utf-8").splitlines()[1:]:
    keyword, category = line.split("\t")
    jieba.add_word(keyword)
    filters[category][positions(keyword)] = 1

started = time.perf_counter()
tagged, counts = [], Counter[tuple[str, str]]()
with open(log, encoding="utf-8") as lines:
    for line in lines:
        _, user, text, _ = line.split("\t")
        probes = [(token, positions(token)) for token in jieba.cut(text)]
        hits = [(token, name) for token, places in probes for name, bits in filters.items() if bits[places].all()]
        if hits:
            tagged.append({"user": user, "text": text, "keyword": [token for token, _ in hits]})
            counts.update({(user, name) for _, name in hits})
pq.write_table(pa.Table.from_pylist(tagged), f"{out}/tagged/part.parquet")
Path(out, "counts.tsv").write_text("".join(f"{user}\t{name}\t{n}\n" for (user, name), n in counts.items()), "utf-8")
print(time.perf_counter() - started)
