import re
import shutil
from pathlib import Path

import pytest

from beam_pipeline.transforms.sequencefile.reader import SequenceFileReader
from tests.support.running import cli, error_of, json_lines, summary, write
from tests.support.servers import run
from tests.support.tools import DATA, java

DOCUMENTS, RUNS = DATA / "mahout/seqdirectory", DATA / "mahout/seq2sparse"
VECTORIZE = ("vectorize", f"--input={DOCUMENTS}", "--analyzer=standard", "--output=out")
FILES = ("dictionary.file-0", "frequency.file-0", "df-count/part-*", "wordcount/**/part-*", "tf*-vectors/part-*")


def records(path):
    """As the `.expected` files spell them."""
    with Path(path).open("rb") as stream:
        raw = list(SequenceFileReader(stream, str(path)).pairs())
        stream.seek(0)
        pairs = list(SequenceFileReader(stream, str(path)).pairs(decode_vectors=True))
    if "-vectors" not in str(path):
        return pairs
    return [
        (
            key,
            {
                "flags": data[0],
                "size": one.size,
                "name": one.name,
                "entries": zip(one.indices, one.values, strict=True),
            },
        )
        for (key, one), (_, data) in zip(pairs, raw, strict=True)
    ]


def assert_same(ours, theirs):
    ours, theirs = (sorted(some, key=lambda pair: pair[0]) for some in (ours, theirs))
    assert [key for key, _ in ours] == [key for key, _ in theirs]
    for (_, mine), (_, expected) in zip(ours, theirs, strict=True):
        if isinstance(mine, dict):
            assert all(mine[field] == expected.get(field) for field in ("flags", "size", "name"))
            mine, expected = dict(mine["entries"]), dict(expected["entries"])
        assert mine == pytest.approx(expected, rel=0, abs=1e-9)


def names_in(folder):
    paths = (path for pattern in FILES for path in Path(folder).glob(pattern))
    return sorted(str(path.relative_to(folder)) for path in paths if "subgrams" not in path.parts)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("default", []),
        ("named_seq_l2", ["--named_vector", "--sequential_access_vector", "--norm=2"]),
        ("bigrams", ["--max_ngram_size=2", "--min_llr=5"]),
    ],
)
def test_recorded_runs_of_mahout_are_matched(here, name, flags):
    cli(*VECTORIZE, *flags)
    expected = RUNS / f"{name}.expected"
    assert [f"{file}.jsonl" for file in names_in("out")] == sorted(
        str(path.relative_to(expected)) for path in expected.rglob("*.jsonl")
    )
    for file in names_in("out"):
        rows = json_lines((expected / f"{file}.jsonl").read_bytes())
        assert_same(records(f"out/{file}"), [(row["key"], row["value"]) for row in rows])


def as_mahout(*lines):
    run(java("mahout", "MahoutJobs", "commands", *lines))


@pytest.mark.parametrize(
    "flags",
    [
        "-wt TF -n 3 -lnorm -md 3 -x 40 -ml 50 -nr 1",
        "-ng 3 -s 3 -ml 2 -n INF -x 30 -nv",
        "--maxDFSigma 1.5 --logNormalize -seq -chunk 64 -a org.apache.lucene.analysis.core.WhitespaceAnalyzer",
    ],
)
def test_seq2sparse_gives_what_mahout_does_for_the_same_line_and_replaces_its_result(here, flags):
    line = f"seq2sparse -Dmapred.job.name=x -i {DOCUMENTS} -o out {flags} -ow"
    as_mahout(line)
    shutil.copytree("out", "mahout")
    cli(*line.split())
    assert names_in("out") == names_in("mahout")
    assert not list(here.glob("out/**/*.crc"))
    for file in names_in("out"):
        assert_same(records(f"out/{file}"), records(f"mahout/{file}"))


def test_seqdirectory_gives_what_mahout_does_and_mahout_reads_it(here):
    for name, text in {"a.txt": "one two\r\ntwo", "sub/deep/b": "one 二\n\nthree\n", "sub/empty": ""}.items():
        write(f"docs/{name}", text)
    lines = {
        "part-m-00000": f"seqdirectory -i {here}/docs -o {{}}-packed -c UTF-8 -chunk 5",
        "chunk-0": f"seqdirectory -i {here}/docs -o {{}}-plain -xm sequential -prefix news -ow",
    }
    for line in lines.values():
        assert "Wrote 3 document(s)" in cli(*line.format("ours").split()).stdout
    as_mahout(*(line.format("mahouts") for line in lines.values()), "seq2sparse -i ours-packed -o vectors -s 1")
    for name, line in lines.items():
        folder = line.split()[4]
        ours, mahouts = (sorted(records(f"{folder.format(who)}/{name}")) for who in ("ours", "mahouts"))
        assert ours == sorted({*mahouts, ours[-1]}) and ours[-1][1] == ""  # Hadoop passes over an empty file.
    assert len(records("vectors/tf-vectors/part-r-00000")) == 2
    assert "--overwrite" in error_of(*lines["part-m-00000"].format("mahouts").split())
    write("docs/gbk", "跑男".encode("gbk"))
    assert "docs/gbk" in error_of("seqdirectory", "-i", "docs", "-o", "failed")


def test_the_dumpers_print_what_mahouts_do(here):
    cli(*VECTORIZE, "--named_vector", "--sequential_access_vector", "--norm=0.3")
    terms = records("out/dictionary.file-0")
    write("terms.txt", f"{len(terms)}\n#term\tdoc freq\tidx\n" + "".join(f"{term}\t1\t{id}\n" for term, id in terms))
    vectors = "-i out/tfidf-vectors/part-r-00000"
    first = records("out/tfidf-vectors/part-r-00000")[0][0]
    lines = [
        f"seqdumper {vectors} -n 3",
        "seqdumper -i out/tokenized-documents/part-m-00000 -b 12 -q -fa",
        "seqdumper --input out/dictionary.file-0 --count",
        "seqdumper -i out/df-count -q",
        f"vectordump {vectors} -ni 2 -q true",
        f"vectordump {vectors} -d out/dictionary.file-* -dt sequencefile -p true -vs 4",
        f"vectordump {vectors} -d terms.txt -c csv -n true -ni 1",
        f"vectordump {vectors} -sz true",
        f"vectordump {vectors} -N true -fi {first} nobody",
        f"vectordump {vectors} -sort true -vs 3",
    ]
    as_mahout(*(f"{line} -o mahout-{number}" for number, line in enumerate(lines)))
    for number, line in enumerate(lines):
        cli(*line.split(), "-o", "ours")
        ours, mahouts = (Path(name).read_text().replace(f"{here}/", "") for name in ("ours", f"mahout-{number}"))
        if "-sort" in line:  # Mahout leaves equal weights in no order.
            ours, mahouts = (re.sub(r"\d+:", "", text) for text in (ours, mahouts))
        assert ours == mahouts != "", line


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kmeans -i a", "examples/cluster.py"),
        ("clusterdump -i a", "examples/cluster.py"),
        ("vectordump -i a -u true", "-u cannot be honoured"),
        ("seq2sparse -libjars ik.jar -i a -o b", "-libjars cannot be honoured"),
        ("seq2sparse -D mapred.output.compress=true -i a -o b", "-Dmapred.output.compress may change"),
        ("seq2sparse -i a -o b -nx", "-nx is not a flag"),
        ("seqdirectory -i a -o b -filter my.Filter", "--fileFilterClass cannot be honoured"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(line, message):
    assert message in error_of(*line.split(), status=2)


def test_mahouts_k_means_clusters_our_vectors(here):
    cli(*VECTORIZE, "--named_vector", "--norm=2")
    run(java("mahout", "MahoutJobs", "kmeans", "out/tfidf-vectors", "clusters"))
    assert int(cli("dump", "--count", "clusters/clusteredPoints").stdout) == summary()["vectors"] == 24


def test_dump_decodes_mahouts_vectors_only_when_asked():
    file = RUNS / "named_seq_l2.tfidf.seq"
    expected = json_lines((RUNS / "named_seq_l2.expected/tfidf-vectors/part-r-00000.jsonl").read_bytes())[0]["value"]
    assert "raw" in json_lines(cli("dump", file).stdout)[0]["value"]
    vector = json_lines(cli("dump", "--decode_vectors", file).stdout)[0]["value"]
    assert vector["name"] == expected["name"]
    assert dict(zip(vector["indices"], vector["values"], strict=True)) == dict(expected["entries"])
