"""Dataflow: a job, or the staging of one for a template."""

import os
from typing import Any
from urllib.parse import urlsplit

from apache_beam.options.pipeline_options import GoogleCloudOptions, SetupOptions, StandardOptions, WorkerOptions

from beam_pipeline.runners.engine import Build, Engine, FlagError, Launch, LaunchError, Report
from beam_pipeline.runners.submitting import Submission, shipping_our_code

# Dataflow adds workers as it sees work waiting, so the work is cut finer than the first few could use.
_ASSUMED_WORKERS = 64
_CORES_PER_MACHINE = 2


class DataflowEngine(Engine):
    spills_counts = False

    def __init__(self, launch: Launch) -> None:
        options = launch.options
        local_paths = launch.local_paths
        try:
            import google.cloud.storage  # noqa: F401
        except ImportError:
            raise LaunchError("DataflowRunner needs the gcp extra: install beam-pipeline[gcp].") from None
        self._options = options
        self._extras = launch.extras
        cloud = options.view_as(GoogleCloudOptions)
        cloud.temp_location = cloud.temp_location or cloud.staging_location
        cloud.staging_location = cloud.staging_location or cloud.temp_location
        # Without these, merely building a pipeline asks gcloud, or tries to create a bucket.
        missing = [f"--{flag}" for flag in ("project", "region", "temp_location") if not getattr(cloud, flag)]
        if missing:
            raise FlagError(f"DataflowRunner needs {' and '.join(missing)}.")
        self._template = cloud.template_location
        self._only_builds = options.get_all_options().get("dry_run")
        if self._template and not cloud.staging_location.startswith("gs://"):
            self._stage_locally(cloud)
        elif local_paths and not (self._only_builds or _is_local(cloud.dataflow_endpoint)):
            raise FlagError(f"Dataflow's workers cannot open {local_paths[0]}. Put it on gs://, and give that path.")
        machines = options.view_as(WorkerOptions)
        stated = machines.max_num_workers or machines.num_workers
        self.workers = stated * _CORES_PER_MACHINE if stated else _ASSUMED_WORKERS
        options.view_as(SetupOptions).save_main_session = False

    def _stage_locally(self, cloud: GoogleCloudOptions) -> None:
        """Nothing is sent anywhere. Beam allows local paths only if the endpoint is called localhost."""
        if not _is_local(cloud.dataflow_endpoint):
            cloud.dataflow_endpoint = "http://localhost:0"
        cloud.no_auth = True
        cloud.staging_location = os.path.abspath(cloud.staging_location)
        cloud.temp_location = os.path.abspath(cloud.temp_location)
        for folder in (cloud.staging_location, os.path.dirname(self._template)):
            if "://" not in folder:
                os.makedirs(folder or ".", exist_ok=True)

    def run(self, build: Build, show: Report | None) -> str | None:
        if self._template or self._only_builds:  # Beam's wait_until_finish() would say DONE although nothing has run.
            self._options.view_as(StandardOptions).no_wait_until_finish = True
        with shipping_our_code(self._options, self._extras):
            outcome = _DataflowSubmission(self._options).run(build)
        if self._template:
            return f"Staged the job at {self._template}. Nothing has run yet."
        return "Built the job. Nothing has run." if self._only_builds else outcome


class _DataflowSubmission(Submission):
    def describe(self, result: Any) -> str | None:
        if not result.has_job:
            return None
        cloud = self.options.view_as(GoogleCloudOptions)
        job = result.job_id()
        return f"Job {job}: https://console.cloud.google.com/dataflow/jobs/{cloud.region}/{job}?project={cloud.project}"


def _is_local(endpoint: str) -> bool:
    return urlsplit(endpoint).hostname == "localhost"
