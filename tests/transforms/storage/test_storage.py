"""Input, keywords and output on S3, GCS and HDFS."""

import gzip
import random
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.records.read import read_item
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.work import Piece, WorkItem
from beam_pipeline.transforms.storage import connecting
from beam_pipeline.transforms.storage.listing import list_files, list_folders
from tests.support.files import parquet
from tests.support.running import TAG, cli, copy_folder, error_of, log_text, read, result, write
from tests.support.tools import DATA
from tests.transforms.storage.test_tables import LOGS_THAT_REMOVE, NEW, OTHER, iceberg_table, lake, table

# One worker runs them all, so each server starts once.
pytestmark = pytest.mark.xdist_group("storage")
STORES = ["s3", "gcs", "hdfs", "webhdfs"]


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


@pytest.mark.parametrize("remote", STORES, indirect=True)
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


@pytest.mark.parametrize("service", STORES)
def test_a_run_and_a_rerun_on_remote_storage(here, service, request):
    root, flags, environment = request.getfixturevalue(service)

    copy = partial(copy_folder, flags=flags, env=environment)
    write("in/logs [1]/a.tsv", log_text(9000))
    write("in/logs [1]/deep/b.tsv.gz", gzip.compress(log_text(100, users=7).encode()))
    write("in/logs [1]/_SUCCESS", "junk")
    write("in/k.tsv", (here / "k.tsv").read_bytes())
    copy("in", f"{root}/in")
    cli(*TAG[1:], "--input=in/logs [1]")
    remote = [*TAG[1:], *flags, f"--keywords={root}/in/k.tsv", f"--output={root}/out", "--direct_num_workers=2"]
    cli(*remote, f"--input={root}/in/logs [1]/a.tsv", "--incremental", env=environment)
    assert "--overwrite" in error_of(*remote, f"--input={root}/in/logs [1]", env=environment)
    updated = cli(*remote, f"--input={root}/in/logs [1]/*", "--incremental", env=environment)
    assert "in 1 file(s), kept 1" in updated.stdout
    copy(f"{root}/out", "fetched")
    assert result("fetched")[1] == result("out")[1]
    assert not (here / "fetched/_staging").exists()


@pytest.mark.parametrize(
    ("address", "endpoint", "url"),
    [
        ("oss://logs/a", "oss-cn-hangzhou.aliyuncs.com", "https://logs.oss-cn-hangzhou.aliyuncs.com/a"),
        ("s3://logs/a", "https://oss-cn-hangzhou.aliyuncs.com", "https://logs.oss-cn-hangzhou.aliyuncs.com/a"),
        ("cosn://logs-125/a", "https://cos.ap-beijing.myqcloud.com", "https://logs-125.cos.ap-beijing.myqcloud.com/a"),
        ("obs://logs/a", "https://obs.example", "https://logs.obs.example/a"),
        ("s3a://logs/a", "https://minio.example", "https://minio.example/logs/a"),
        ("oss://logs/a", "http://127.0.0.1:9", "http://127.0.0.1:9/logs/a"),
    ],
)
def test_other_clouds_get_the_bucket_in_the_host_and_a_plain_body(monkeypatch, address, endpoint, url):
    """The request is taken from the client before it is sent, so nothing leaves this process."""

    class TakenError(Exception):
        pass

    def take(request, **_):
        raise TakenError(request)

    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    with connecting.using_settings({"s3_endpoint_url": endpoint}):
        storage.file_system(address).client.s3.meta.events.register("before-send.s3", take)
        with pytest.raises(TakenError) as taken:
            storage.write_bytes(address, b"rows")
    (request,) = taken.value.args
    assert request.url == url
    assert "chunked" not in str(request.headers).lower()
    assert not [name for name in request.headers if "checksum" in name.lower() or "trailer" in name.lower()]


@pytest.mark.parametrize("remote", ["s3"], indirect=True)
def test_a_file_counts_once_under_all_its_schemes(remote):
    storage.write_bytes("oss://bucket/aliased/a", b"x")
    assert len(list_files([f"{scheme}://bucket/aliased" for scheme in storage.S3_SCHEMES])) == 1


@pytest.mark.parametrize(("scheme", "module", "extra"), [("s3", "s3fs", "aws"), ("gs", "gcsfs", "gcp")])
def test_a_missing_extra_is_named(scheme, module, extra):
    code = f"import sys; sys.modules[{module!r}] = None; from beam_pipeline.cli.main import run; run()"
    done = subprocess.run([sys.executable, "-c", code, "dump", f"{scheme}://bucket/a"], capture_output=True, text=True)
    assert done.returncode == 1
    assert f"beam-pipeline[{extra}]" in done.stderr


@pytest.mark.parametrize("remote", STORES, indirect=True)
def test_a_glob_finds_files_and_folders(remote):
    root = storage.absolute(f"{remote}/globbed")
    for name in ("day1/a", "day1/_SUCCESS", "day2/deep/a", "day3", "other/a"):
        storage.write_bytes(f"{root}/{name}", b"x")

    def found(pattern):
        return [file.path[len(root) + 1 :] for file in list_files([f"{root}/{pattern}"])]

    assert found("day*") == ["day1/a", "day2/deep/a", "day3"]
    assert found("**/a") == ["day1/a", "day2/deep/a", "other/a"]
    assert found("d?y1/_*") == ["day1/_SUCCESS"]
    assert list_files([f"{root}/day[3]"]) == [storage.file_system(root).status(f"{root}/day3")]
    assert list_folders([f"{root}/day*"], but="") == [f"{root}/day1", f"{root}/day2"]


@pytest.mark.parametrize("remote", ["s3"], indirect=True)
def test_a_glob_lists_by_its_prefix_and_a_small_file_is_fetched_once(remote):
    names = [f"{month}-{day}.txt" for month in ("may", "june") for day in range(20)]
    for name in names:
        storage.write_bytes(f"{remote}/counted/{name}", b"one line\n")
    requests = Counter()
    listed = []

    def count(model, parsed, **_):
        requests[model.name] += 1
        listed.extend(parsed.get("Contents", []))

    storage.file_system(remote).client.s3.meta.events.register("after-call.s3", count)
    spec = InputSpec.of([f"{remote}/counted/may-*"])
    files = list_files(spec.inputs)
    assert len(files) == len(listed) == 20
    assert requests.total() <= 30  # Twelve for each of the two folders above are the search for a table.
    requests.clear()
    batch, _ = read_item(WorkItem(0, [Piece(file) for file in files], 1, ("text",)), spec)
    assert len(batch) == 20
    # The status is asked for after the bytes, to show that the file is still the one that was listed.
    assert requests == {"GetObject": 20, "HeadObject": 20}


@pytest.mark.parametrize("remote", STORES, indirect=True)
def test_a_delta_table_is_found_without_a_request_for_each_file(remote, monkeypatch):
    root = storage.absolute(f"{remote}/lake")
    table(LOGS_THAT_REMOVE["checkpoint"], root=f"{root}/t", save=storage.write_bytes)
    for pattern in ("", "/t", "/*/dt=*/*.parquet", "/t/dt=*"):
        assert [file.path for file in list_files([root + pattern])] == [f"{root}/t/{NEW}", f"{root}/t/{OTHER}"]
    for day in range(8):
        storage.write_bytes(f"{root}/plain/day{day}/a.parquet", b"PAR1")
    asked = []
    kind = type(storage.file_system(root))
    is_folder = kind.is_folder
    monkeypatch.setattr(kind, "is_folder", lambda system, path: asked.append(path) or is_folder(system, path))
    assert len(list_files([f"{root}/plain", f"{root}/plain/*/*.parquet"])) == 8
    assert asked
    assert not [path for path in asked if "/day" in path]


@pytest.mark.parametrize("remote", ["s3", "hdfs"], indirect=True)
def test_tables_that_were_copied_to_remote_storage(here, remote):
    iceberg_table("a", "b").delete("user == 'b'")
    lake()
    for name, users in {"t": "a", "hudi": "acefghy", "sink": "abc"}.items():
        for file in storage.file_system(name).walk(str(here / name)):
            storage.write_bytes(f"{remote}/copied{file.path.removeprefix(str(here))}", storage.read_bytes(file.path))
        records, _ = read(f"{remote}/copied/{name}", user_field="user")
        assert "".join(sorted(record.user for record in records)) == users


@pytest.mark.parametrize("remote", STORES, indirect=True)
def test_orc_and_avro_are_read_in_pieces(remote):
    for name in ("000000_0", "events.avro"):
        path = storage.absolute(f"{remote}/warehouse/{name}")
        storage.write_bytes(path, (DATA / "warehouse" / name).read_bytes())
        records, _ = read(path, text_field=1 if name.endswith("avro") else 2, shares=3)
        assert [record.text for record in records] == [f"名{n}" for n in range(30)]


@pytest.mark.parametrize("remote", STORES, indirect=True)
def test_partition_folders_on_remote_storage(remote):
    root = storage.absolute(f"{remote}/partitioned")
    storage.write_bytes(f"{root}/dt=2026-10-01 08%3A05/000000_0", b"u\x01a\n")
    storage.write_bytes(f"{root}/dt=2026-10-02/000000_0", parquet(["b"]))
    records, _ = read(root, text_field=1, time_field="dt")
    assert [f"{record.text} {record.time:%d %H:%M}" for record in records] == ["u 01 08:05", "b 02 00:00"]
