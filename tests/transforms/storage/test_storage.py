"""Input, keywords and output on S3, GCS and HDFS."""

import gzip
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from beam_pipeline.runners.options import parse_options
from beam_pipeline.transforms import storage
from tests.support.running import TAG, cli, copy_folder, error_of, log_text, result, write

# One worker runs them all, so each server starts once.
pytestmark = pytest.mark.xdist_group("storage")


@pytest.fixture
def remote(request, monkeypatch):
    """The root of a store that this process can use."""
    root, flags, environment = request.getfixturevalue(request.param)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    parse_options(flags, [])
    yield root
    parse_options([], [])


@pytest.mark.parametrize("remote", ["s3"], indirect=True)
def test_sixteen_threads_read_one_object_twenty_times(remote):
    data, path = random.Random(1).randbytes(3 << 20), f"{remote}/shared"
    storage.write_bytes(path, data)

    def read_twenty_times(seed):
        chance = random.Random(seed)
        for _ in range(20):
            start = chance.randrange(len(data))
            with storage.file_system(path).open(path, 1 << 18) as stream:
                stream.seek(start)
                tail = stream.read()
                stream.seek(0)
                assert stream.read(start) + tail == data

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(read_twenty_times, range(16)))


@pytest.mark.parametrize("remote", ["s3", "gcs", "hdfs"], indirect=True)
def test_paths_are_literal_and_a_move_may_be_repeated(remote):
    root = storage.absolute(f"{remote}/literal")
    system = storage.file_system(root)
    for name in ("out[1]/a", "out1/a", "out[1]x/a", "b*", "b1", "剧 #1?"):
        storage.write_bytes(f"{root}/{name}", name.encode())
    system.delete_folder(f"{root}/out[1]")
    for _ in range(2):
        system.move([f"{root}/b*"], [f"{root}/剧 #1?"])
    left = {file.path[len(root) + 1 :]: storage.read_bytes(file.path) for file in system.walk(root)}
    assert left == {"out1/a": b"out1/a", "out[1]x/a": b"out[1]x/a", "b1": b"b1", "剧 #1?": b"b*"}
    assert system.read_range(f"{root}/out1/a", 1, 3) == b"ut1"


@pytest.mark.parametrize("service", ["s3", "gcs", "hdfs"])
def test_a_run_and_a_rerun_on_remote_storage(here, service, request):
    root, flags, environment = request.getfixturevalue(service)

    copy = partial(copy_folder, flags=flags, env=environment)
    write("in/logs [1]/a.tsv", log_text(9000))
    write("in/logs [1]/deep/b.tsv.gz", gzip.compress(log_text(100).encode()))
    write("in/logs [1]/_SUCCESS", "junk")
    write("in/k.tsv", (here / "k.tsv").read_bytes())
    copy("in", f"{root}/in")
    cli(*TAG[1:], "--input=in/logs [1]")
    remote = [*TAG[1:], *flags, f"--keywords={root}/in/k.tsv", f"--output={root}/out", "--direct_num_workers=2"]
    cli(*remote, f"--input={root}/in/logs [1]", "--output_format=parquet", env=environment)
    assert "--overwrite" in error_of(*remote, f"--input={root}/in/logs [1]", env=environment)
    cli(*remote, f"--input={root}/in/logs [1]/*", "--overwrite", env=environment)
    copy(f"{root}/out", "fetched")
    assert result("fetched") == result("out")
    assert not (here / "fetched/_staging").exists()


def test_a_host_in_an_hdfs_url_is_refused_with_the_mend(here):
    message = error_of(*TAG[1:], "--input=hdfs://127.0.0.1:8020/logs/a.tsv")
    assert "hdfs:///logs/a.tsv" in message
    assert "--hdfs_host=127.0.0.1" in message
    assert "--hdfs_user" in error_of(*TAG[1:], "--input=hdfs:///logs")


@pytest.mark.parametrize(("scheme", "module", "extra"), [("s3", "s3fs", "aws"), ("gs", "gcsfs", "gcp")])
def test_a_missing_extra_is_named(scheme, module, extra):
    code = f"import sys; sys.modules[{module!r}] = None; from beam_pipeline.cli.main import run; run()"
    done = subprocess.run([sys.executable, "-c", code, "dump", f"{scheme}://bucket/a"], capture_output=True, text=True)
    assert done.returncode == 1
    assert f"beam-pipeline[{extra}]" in done.stderr
