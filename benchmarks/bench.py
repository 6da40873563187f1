"""The inputs and the programs. Each is made once, in the cache folder."""

import compileall
import functools
import gzip
import json
import random
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import quote

from beam_pipeline.transforms.sequencefile.writables import NULL, TEXT, encode_text
from beam_pipeline.transforms.sequencefile.writer import Compression, SequenceFileWriter
from benchmarks.measuring import Command

PEERS = Path(__file__).parent / "peers"
JAVA_TESTS = Path(__file__).parents[1] / "tests/java"
FIRST_RELEASE = "e4d2c86"
PRODUCT = (sys.executable, "-m", "beam_pipeline")


def _run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)


def compile_bytecode(checkout: Path) -> None:
    """As pip does for an installed package, and so for the peers. Python may have been told never to keep any."""
    for package in ("beam_pipeline", "transforms", "runners"):
        compileall.compile_dir(checkout / package, quiet=1)


@dataclass(frozen=True)
class Bench:
    material: Path  # has data/ and tools/make_log.py
    cache: Path
    rows: int
    repeats: int
    cores: int

    @property
    def scratch(self) -> Path:
        return self.cache / "scratch"

    @property
    def keywords(self) -> Path:
        return self.material / "data/keywords.tsv"

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        path, mark = self.cache / name, self.cache / f"{name}.complete"
        if not mark.exists():
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            mark.touch()
        return path

    def tag(self, log: Path, *flags: object, out: str = "out") -> Command:
        fields = ("--user_field=2", "--text_field=3", "--output_format=parquet", f"--keywords={self.keywords}")
        return [*PRODUCT, f"--input={log}", *fields, f"--output={self.scratch / out}", *flags]

    def first_release(self, command: Command) -> Command:
        """The same Python command, on the code of the first release."""

        def check_out(folder: Path) -> None:
            _run("git", "clone", "-q", Path(__file__).parents[1], folder)
            _run("git", "-C", folder, "checkout", "-q", FIRST_RELEASE)
            compile_bytecode(folder)

        return ["env", f"PYTHONPATH={self.made('first-release', check_out)}", "PYTHONSAFEPATH=1", *command]

    def python_peer(self, script: str, *arguments: object) -> Command:
        def install(folder: Path) -> None:
            _run(sys.executable, "-m", "venv", folder)
            _run(folder / "bin/pip", "install", "-q", "-r", PEERS / "requirements.txt")

        python = self.made("python", install) / "bin/python"
        return ["env", f"PYSPARK_PYTHON={python}", "SPARK_LOCAL_IP=127.0.0.1", python, PEERS / script, *arguments]

    def java_peer(self, pom: Path, source: Path, *arguments: object) -> Command:
        def build(folder: Path) -> None:
            _run("mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", f"-DoutputDirectory={folder}")
            _run("javac", "-nowarn", "-cp", f"{folder}/*", "-d", folder, source)

        folder = self.made(source.stem, build)
        return ["java", "-Xmx4g", "-XX:+UseParallelGC", "-cp", f"{folder}/*:{folder}", source.stem, *arguments]

    def log(self, rows: int, users: int = 100_000) -> Path:
        maker = self.material / "tools/make_log.py"
        return self.made(f"log-{rows}-{users}.tsv", lambda path: _run(sys.executable, maker, rows, path, users))

    def access_log(self) -> Path:
        """The same rows as nginx writes them."""

        def write(path: Path) -> None:
            spelt = functools.cache(lambda time: datetime.fromisoformat(time).strftime("%d/%b/%Y:%H:%M:%S +0000"))
            quoted = functools.cache(quote)
            with self.log(self.rows).open(encoding="utf-8") as log, path.open("w") as out:
                for time, user, name, size in (line[:-1].split("\t") for line in log):
                    _, folder, rest = name.split("/", 2)
                    request = f"GET /{folder}/{quoted(rest)} HTTP/1.1"
                    out.write(f'10.0.0.1 - {user} [{spelt(time)}] "{request}" 200 {size} "-" "Mozilla/5.0"\n')

        return self.made(f"access-{self.rows}.log", write)

    def log_in_files(self, count: int, suffix: str) -> Path:
        """`.tsv`, `.tsv.gz`, or `.seq` with Snappy blocks."""

        def split(folder: Path) -> None:
            folder.mkdir()
            with self.log(self.rows).open("rb") as log:
                for number in range(count):
                    lines = list(islice(log, -(-self.rows // count)))
                    path = folder / f"{number:05}{suffix}"
                    if suffix == ".seq":
                        _write_sequence_file(path, NULL, ((b"", encode_text(line[:-1])) for line in lines), "snappy")
                    else:
                        data = b"".join(lines)
                        path.write_bytes(gzip.compress(data, 4) if suffix.endswith(".gz") else data)

        return self.made(f"log-{self.rows}-in-{count}{suffix}", split)

    def passages(self) -> list[str]:
        return [json.loads(line)["text"] for line in (self.material / "data/wikipedia.jsonl").read_bytes().splitlines()]

    def documents(self, megabytes: int, suffix: str) -> Path:
        """The passages, repeated, as `.jsonl` or `.seq`."""

        def repeated() -> Iterator[tuple[str, str]]:
            size = 0
            for number, text in enumerate(cycle(self.passages())):
                if (size := size + len(text.encode())) > megabytes * 1e6:
                    return
                yield f"/{number}", text

        def write(path: Path) -> None:
            if suffix == ".seq":
                _write_sequence_file(
                    path, TEXT, ((encode_text(key), encode_text(text)) for key, text in repeated()), "none"
                )
            else:
                path.write_text("".join(json.dumps({"id": key, "text": text}) + "\n" for key, text in repeated()))

        return self.made(f"documents-{megabytes}{suffix}", write)

    def keywords_of(self, count: int) -> Path:
        """Real titles, as many as there are; then made-up ones, each two phrases of real text, so that prefixes hit."""

        def write(path: Path) -> None:
            chance = random.Random(1)
            real = self.keywords.read_text(encoding="utf-8").splitlines()[1:]
            rows = set(chance.sample(real, min(count, len(real))))
            phrases = re.findall("[\u4e00-\u9fa5]{2,4}", "".join(self.passages()))
            while len(rows) < count:
                rows.add(f"{chance.choice(phrases)}{chance.choice(phrases)}\t类{chance.randrange(20)}")
            path.write_text("\n".join(sorted(rows)), encoding="utf-8")

        return self.made(f"keywords-{count}.tsv", write)


def _write_sequence_file(path: Path, key_class: str, pairs: Iterator[tuple[bytes, bytes]], compression: str) -> None:
    with path.open("wb") as stream:
        writer = SequenceFileWriter(stream, key_class, TEXT, Compression.parse(compression))
        for pair in pairs:
            writer.append(*pair)
        writer.finish()
