"""Building a job's graph, looking into it, and running a staged one."""

import base64
import bz2
import contextlib
import json
import re
import zlib
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import EmbeddedPythonEnvironment

from beam_pipeline.cli.parser import parse
from beam_pipeline.cli.settings import seqdirectory_job, tag_job, tokenize_job, vectorize_job
from beam_pipeline.jobs.seqdirectory import build_seqdirectory
from beam_pipeline.jobs.settings import Execution
from beam_pipeline.jobs.tag.graph import build_tag
from beam_pipeline.jobs.tokenize import build_tokenize
from beam_pipeline.jobs.vectorize import build_vectorize

JOBS = {
    "tag": (tag_job, build_tag),
    "tokenize": (tokenize_job, build_tokenize),
    "vectorize": (vectorize_job, build_vectorize),
    "seqdirectory": (seqdirectory_job, build_seqdirectory),
}


def new_pipeline():
    return beam.Pipeline("FnApiRunner", PipelineOptions([]))


def job_pipeline(command, *flags):
    settings, build = JOBS[command]
    pipeline = new_pipeline()
    build(pipeline, settings(parse([command, *flags]).flags), Execution(2))
    return pipeline


def searchable(data):
    """The bytes, and what Beam's base64 and compression hide in them."""
    found = [data]
    for blob in re.findall(rb"[A-Za-z0-9+/]{40,}", data):
        for skipped in range(4):  # a length byte before it may look like base64 too
            plain = base64.b64decode(blob[skipped:] + b"AAA"[: -len(blob[skipped:]) % 4])
            found.append(plain)
            for start in range(4):
                for decoder in (zlib.decompressobj(), bz2.BZ2Decompressor()):
                    with contextlib.suppress(zlib.error, OSError):
                        found.append(decoder.decompress(plain[start:]))
    return b"".join(found)


def run_staged(template):
    """Run what a Dataflow template holds, on the engine inside Beam."""
    job = json.loads(Path(template).read_bytes())
    staged = Path(job["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"])
    graph = beam_runner_api_pb2.Pipeline.FromString(staged.read_bytes())
    for environment in graph.components.environments.values():
        environment.CopyFrom(EmbeddedPythonEnvironment.default().to_runner_api(None))
    FnApiRunner().run_via_runner_api(graph, PipelineOptions([]))
