import json
import os
import re
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from google.cloud.dataflow_v1beta3 import TemplateMetadata

from beam_pipeline.cli.flags import JOBS
from beam_pipeline.cli.parser import parse
from beam_pipeline.runners.dataflow.template import DEPLOY
from tests.support.graphs import run_staged, searchable
from tests.support.running import TAG, cli, error_of, files_in, log_text, result, summary, write
from tests.support.servers import PASSWORD, run

LAUNCHER = (
    "--runner=DataflowRunner",
    "--project=demo-project",
    "--region=us-central1",
    "--job_name=test",
    "--staging_location=launch/stage",
    "--temp_location=launch/tmp",
    "--template_location=launch/job.json",
)


def launch(*parameters, **environment):
    """As the Flex launcher does: the script, the template's parameters, and its own flags."""
    return run([sys.executable, DEPLOY / "launch.py", *parameters, *LAUNCHER], env=os.environ | environment)


def test_a_staged_tag_job_equals_a_direct_one_and_holds_no_secret(here, mongo, monkeypatch):
    write("log.tsv", log_text(9000) + "short\n")
    cli("keywords", "import", "k.tsv", mongo.uri("writer"))
    monkeypatch.setenv("MONGO_PASSWORD", PASSWORD)
    flags = [*TAG, f"--keywords={mongo.uri(password='')}", "--keywords_password=env:MONGO_PASSWORD"]
    flags += ["--hash_users=env:MONGO_PASSWORD", "--max_num_workers=2"]
    printed = launch("--job=tag", *flags, "--min_titles=", "--overwrite=false", "--debug")
    assert b"Nothing has run" in printed
    assert not (here / "out").exists()
    run_staged("launch/job.json")
    cli(*flags, "--output=direct")
    assert result("out") == result("direct")
    everything = [printed, *files_in("launch").values(), *files_in("out").values()]
    assert any(
        b"MONGO_PASSWORD" in searchable(data) for name, data in files_in("launch").items() if name.endswith(".pb")
    )
    assert not any(PASSWORD.encode() in searchable(data) for data in everything)
    (wheel,) = here.glob("launch/stage/**/beam_pipeline-*.whl")
    assert "beam_pipeline/transforms/tagging/matcher.py" in zipfile.ZipFile(wheel).namelist()


def test_a_staged_tokenize_job_lists_its_input_when_it_runs(here):
    flags = ["--job=tokenize", "--input=docs", "--input_format=files", "--output_format=jsonl"]
    launch(*flags, "--output=out", BEAM_PIPELINE_IMAGE="example.invalid/image")
    assert "example.invalid/image" in (here / "launch/job.json").read_text()
    assert not list(here.glob("launch/**/*.whl"))
    for number in range(30):
        write(f"docs/{number}.txt", f"第{number}份文档")
    run_staged("launch/job.json")
    cli(*flags, "--output=direct")
    assert result("out") == result("direct")
    with pytest.raises(Exception, match="already holds a result"):
        run_staged("launch/job.json")


def test_a_staged_job_may_only_merge(here):
    parameters = json.loads((DEPLOY / "metadata.json").read_bytes())["parameters"]
    assert [one["name"] for one in parameters if not one["isOptional"]] == ["output"]
    launch("--input=", "--keywords=", "--merge_with=days/*", "--output=out")
    for day in (1, 2):
        write(f"{day}.tsv", log_text(100 * day, users=7 * day))
        cli(*TAG[1:], f"--input={day}.tsv", f"--output=days/{day}")
    run_staged("launch/job.json")
    cli("--merge_with=days/*", "--output=direct")
    assert result("out") == result("direct")
    assert summary()["profiles"] == 14


def test_a_submitted_job_is_named(here):
    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"id": "job-17"}')

    with HTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"--dataflow_endpoint=http://localhost:{server.server_port}"
        (here / "launch/stage").mkdir(parents=True)
        printed = cli(*TAG, *LAUNCHER[:-1], endpoint, "--no_auth", "--no_wait_until_finish").stdout
        server.shutdown()
    assert "Job job-17: https://console.cloud.google.com/dataflow/jobs/us-central1/job-17" in printed


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ([*LAUNCHER, f"--keywords=mongodb://u:{PASSWORD}@127.0.0.1/db"], "--keywords_password=env:NAME"),
        ([*LAUNCHER, f"--profiles_to=mongodb://u:{PASSWORD}@127.0.0.1/db"], "--profiles_password=env:NAME"),
        ([*LAUNCHER, f"--keywords=mongodb://127.0.0.1/db?tlsCertificateKeyFilePassword={PASSWORD}"], "secret"),
        *(
            ([*LAUNCHER, f"--{flag}=gcs://b/a"], "gcs:// is not")
            for flag in ("input", "output", "merge_with", "keywords")
        ),
        ([*LAUNCHER, "--hash_users=file:s4://b/key"], "s4:// is not"),
        ([*LAUNCHER, "--output=oss://bucket/result"], "--s3_endpoint_url"),
        (["--runner=FlinkRunner", f"--s3_secret_access_key={PASSWORD}"], "AWS_SECRET_ACCESS_KEY"),
        (["--runner=DataflowRunner", "--project=p"], "--region and --temp_location"),
        (["--runner=DataflowRunner", "--project=p", "--region=r", "--temp_location=tmp"], "cannot open"),
        ([*LAUNCHER, "--staging_location=gs://bucket/stage", "--no_auth"], "cannot open"),
    ],
)
def test_what_a_remote_runner_refuses(here, flags, advice):
    message = error_of(*TAG, *flags, status=2)
    assert advice in message
    assert PASSWORD not in message


def test_the_metadata_suits_google_and_our_parser(here):
    write("1", "")  # It is what `config` names.
    text = cli("template", "metadata").stdout
    assert text == (DEPLOY / "metadata.json").read_text(encoding="utf-8"), "regenerate it with `template metadata`"
    parameters = TemplateMetadata.from_json(text).parameters
    assert len(parameters) > 30
    for parameter in parameters:
        assert re.fullmatch("[a-z_]+", parameter.name)
        assert parameter.label
        assert parameter.help_text
        values = [
            v
            for v in re.findall(r"[a-z]+|1", f"{parameter.regexes}1")
            if all(re.match(r, v) for r in parameter.regexes)
        ]
        for value in values:
            assert any(accepts(job, parameter.name, value) for job in JOBS), (parameter.name, value)
        assert values


def accepts(job, name, value):
    try:
        return not parse([f"--job={job}"] * (name != "job") + [f"--{name}={value}"]).beam_flags
    except Exception:
        return False


def test_the_build_can_only_print_its_steps(here):
    flags = ["--image=example.invalid/a b", "--template=gs://bucket/t.json", "--folder=context", "--dry_run"]
    build, publish = cli("template", "build", *flags).stdout.splitlines()
    assert build.startswith("gcloud builds submit")
    assert "'--tag=example.invalid/a b'" in build
    assert publish.startswith("gcloud dataflow flex-template build gs://bucket/t.json")
    context = files_in("context")
    assert {"Dockerfile", "launch.py", "metadata.json"} < context.keys()
    assert json.loads(context["metadata.json"])
    assert b"ARG IMAGE=example.invalid/a b\n" in context["Dockerfile"]
