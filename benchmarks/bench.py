"""Provides the inputs and the programs. Each is made once, in the cache folder."""

import compileall
import functools
import gzip
import json
import math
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
from benchmarks import material
from benchmarks.measuring import Command

CHECKOUT = Path(__file__).parents[1]
PACKAGES = ("beam_pipeline", "transforms", "runners")
PEERS = CHECKOUT / "benchmarks/peers"
JAVA_TESTS = CHECKOUT / "tests/java"
PRODUCT = (sys.executable, "-m", "beam_pipeline")


def _run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)


def compile_bytecode() -> None:
    """Compiles our bytecode, as pip did that of the peers. Python may have been told never to keep any itself."""
    for package in PACKAGES:
        compileall.compile_dir(CHECKOUT / package, quiet=1)


@dataclass(frozen=True)
class Bench:
    """Holds the settings of a run, and makes its inputs and commands."""

    material: Path  # This folder has the files that material.py names.
    cache: Path
    rows: int
    repeats: int
    cores: int
    is_made_up: bool = False

    @property
    def scratch(self) -> Path:
        return self.cache / "scratch"

    @property
    def keywords(self) -> Path:
        return self.material / material.KEYWORDS

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """Gives a file or folder of the cache. It calls `make` unless an earlier call has finished."""
        path = self.cache / name
        mark = self.cache / f"{name}.complete"
        if not mark.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            mark.touch()
        return path

    def tag(self, log: Path, *flags: object, out: str = "out") -> Command:
        """Gives the command that tags a log. A flag that is given here overrides the usual one."""
        fields = ("--user_field=2", "--text_field=3", "--output_format=parquet", f"--keywords={self.keywords}")
        return [*PRODUCT, f"--input={log}", *fields, f"--output={self.scratch / out}", *flags]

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
        write = functools.partial(material.write_log, self.material, rows, users)
        return self.made(f"log-{rows}-{users}.tsv", write)

    def popular_log(self) -> Path:
        return self.made(f"popular-{self.rows}.tsv", functools.partial(material.write_popular_log, self.log(self.rows)))

    def access_log(self) -> Path:
        """Gives the log's rows as nginx writes them."""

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
        """Gives the log cut into files. The suffix is `.tsv`, `.tsv.gz`, or `.seq` for Snappy blocks."""

        def split(folder: Path) -> None:
            folder.mkdir()
            with self.log(self.rows).open("rb") as log:
                for number in range(count):
                    lines = list(islice(log, math.ceil(self.rows / count)))
                    path = folder / f"{number:05}{suffix}"
                    if suffix == ".seq":
                        _write_sequence_file(path, NULL, ((b"", encode_text(line[:-1])) for line in lines), "snappy")
                    else:
                        data = b"".join(lines)
                        path.write_bytes(gzip.compress(data, 4) if suffix.endswith(".gz") else data)

        return self.made(f"log-{self.rows}-in-{count}{suffix}", split)

    def passages(self) -> list[str]:
        return [row["text"] for row in material.read_rows(self.material / material.PASSAGES)]

    def documents(self, megabytes: int, suffix: str) -> Path:
        """Gives the passages, repeated up to that size, as `.jsonl` or `.seq`."""

        def repeated() -> Iterator[tuple[str, str]]:
            size = 0
            for number, text in enumerate(cycle(self.passages())):
                size += len(text.encode())
                if size > megabytes * 1e6:
                    return
                yield f"/{number}", text

        def write(path: Path) -> None:
            if suffix == ".seq":
                pairs = ((encode_text(key), encode_text(text)) for key, text in repeated())
                _write_sequence_file(path, TEXT, pairs, "none")
            else:
                path.write_text("".join(json.dumps({"id": key, "text": text}) + "\n" for key, text in repeated()))

        return self.made(f"documents-{megabytes}{suffix}", write)

    def keywords_of(self, count: int) -> Path:
        return self.made(f"table-{count}.tsv", functools.partial(material.write_keywords, self.material, count))


def _write_sequence_file(path: Path, key_class: str, pairs: Iterator[tuple[bytes, bytes]], compression: str) -> None:
    with path.open("wb") as stream:
        writer = SequenceFileWriter(stream, key_class, TEXT, Compression.parse(compression))
        for pair in pairs:
            writer.append(*pair)
        writer.finish()
