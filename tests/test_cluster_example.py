"""examples/cluster.py finds topics that are there."""

import random
import subprocess
import sys
from pathlib import Path

from tests.support.running import cli, json_lines, write
from tests.support.tools import ROOT

TOPICS = {
    "sport": ["足球", "联赛", "冠军", "教练", "球迷"],
    "money": ["股票", "基金", "银行", "利率", "投资"],
    "school": ["大学", "考试", "招生", "学生", "课程"],
}


def cluster(*words):
    return subprocess.run([sys.executable, ROOT / "examples/cluster.py", *words], capture_output=True, text=True)


def test_each_topic_becomes_a_cluster_with_its_own_words(here):
    chance = random.Random(0)
    topics = ["sport"] * 30 + ["money"] * 20 + ["school"] * 10
    texts = [" ".join(chance.sample(TOPICS[topic], 3) + ["的"] * (n % 10 > 0)) for n, topic in enumerate(topics)]
    write("a.tsv", "".join(f"{topic}\t{text}\n" for topic, text in zip(topics, texts, strict=True)))
    cli("vectorize", "--input=a.tsv", "--id_field=1", "--text_field=2", "--analyzer=jieba-chars", "--output=out")

    printed = cluster("out", "-k3", "--nearest=1", "--top_terms=5", "--output=clusters.jsonl").stdout
    lines = printed.splitlines()
    assert [line.split(": ")[1].split()[0] for line in lines[::3]] == ["30", "20", "10"]
    assert [set(line.split()[2:]) for line in lines[1::3]] == list(map(set, TOPICS.values()))
    assert [line.split()[1] for line in lines[2::3]] == list(TOPICS)
    assigned = json_lines(Path("clusters.jsonl").read_bytes())
    assert [row["id"] for row in assigned] == topics
    assert len({(row["id"], row["cluster"]) for row in assigned}) == 3
    assert "from 1 to 60" in cluster("out", "-k61").stderr
