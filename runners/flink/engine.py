"""Flink: embedded in Beam's job server, or a cluster at --flink_master."""

import contextlib
import os
import re
import shutil
import socket
import tempfile
import time
import uuid
import zipfile
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    GoogleCloudOptions,
    JobServerOptions,
    PipelineOptions,
    PortableOptions,
    SetupOptions,
    WorkerOptions,
)
from apache_beam.runners.portability.flink_runner import FlinkJarJobServer
from apache_beam.runners.runner import PipelineState
from apache_beam.utils.subprocess_server import JavaHelper, JavaJarServer

from beam_pipeline.runners.engine import Build, Engine, FlagError, Launch, LaunchError, Report
from beam_pipeline.runners.flink.cluster import POOL_PORT, write_settings
from beam_pipeline.runners.flink.rest import FlinkCluster
from beam_pipeline.runners.machine import listening_on_loopback, usable_cores
from beam_pipeline.runners.submitting import Submission, refuse_not_waiting, shipping_our_code
from beam_pipeline.runners.worker_pool import ask_pool_for_our_version, serving_workers

_EMBEDDED = ("[auto]", "[local]")
_JAR_NAME = re.compile(r"beam-runners-flink-(\d+\.\d+)-job-server-(\d+\.\d+\.\d+)")
_DOWNLOAD_STALL_SECONDS = 20
_ARRIVAL_SECONDS = 120
# Flink hashes the numbers of the work items, so as many items as slots would leave a third of the slots idle.
_ITEMS_PER_SLOT = 4
# At least as many as a job's graph has: one for each grouping, and two for each side input.
NETWORK_EDGES = 48
_BUFFER_KIB = 32
_OPENED_MODULES = ("java.lang", "java.lang.invoke", "java.nio", "java.util", "sun.nio.ch")


class FlinkEngine(Engine):
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._options = launch.options
        self._flink = flink = self._options.view_as(FlinkRunnerOptions)
        self._cluster = None if flink.flink_master in _EMBEDDED else FlinkCluster(flink.flink_master)
        self._uploads_jar = bool(self._cluster and flink.flink_submit_uber_jar)
        portable = self._options.view_as(PortableOptions)
        if not self._uploads_jar:
            self._set_up_job_server()
        if portable.environment_type == "LOOPBACK":
            refuse_not_waiting(self._options, "its workers end")
        if self._cluster:
            overview = self._cluster.overview()
            self._adopt_version(overview["flink-version"])
            if flink.parallelism <= 0:
                flink.parallelism = self._free_slots(overview)
        elif flink.parallelism <= 0:
            flink.parallelism = usable_cores()
        self.workers = flink.parallelism * _ITEMS_PER_SLOT
        # By default, a TaskManager's slots share one Python process. This asks for as many processes as slots.
        # Beam deals them out to stages in turn, so two busy stages may still share one.
        if not launch.gives("sdk_worker_parallelism"):
            processes = self._cluster.slots_per_task_manager() if self._cluster else flink.parallelism
            portable.sdk_worker_parallelism = processes
        self._ships_code = self._can_ship_code()
        flink.flink_job_server_jar = self._jar()

    def _set_up_job_server(self) -> None:
        server = self._options.view_as(JobServerOptions)
        if not self._launch.gives("job_server_java_launcher"):
            server.job_server_java_launcher = JavaHelper.get_java()  # Beam would ignore JAVA_HOME here.
        if not shutil.which(server.job_server_java_launcher):
            raise LaunchError("FlinkRunner needs Java 11 or later, and there is no java on PATH or in JAVA_HOME.")
        opened = [f"--add-opens=java.base/{module}=ALL-UNNAMED" for module in _OPENED_MODULES]
        server.job_server_jvm_properties = [*opened, *server.job_server_jvm_properties]
        instead = ", or add --flink_submit_uber_jar" if self._cluster else ""
        refuse_not_waiting(self._options, "Beam's job server ends", instead)

    def _adopt_version(self, full_version: str) -> None:
        """Makes the cluster's version of Flink the job's, or refuses it."""
        flink = self._flink
        version = ".".join(full_version.split(".")[:2])
        runs = f"The cluster at {flink.flink_master} runs Flink {full_version}"
        if version not in FlinkRunnerOptions.PUBLISHED_FLINK_VERSIONS:
            supported = ", ".join(FlinkRunnerOptions.PUBLISHED_FLINK_VERSIONS)
            raise LaunchError(f"{runs}, and Beam {beam.__version__} supports only {supported}.")
        if self._launch.gives("flink_version") and flink.flink_version != version:
            raise FlagError(f"{runs}, not {flink.flink_version}. Leave --flink_version out.")
        flink.flink_version = version

    def _free_slots(self, overview: dict[str, Any]) -> int:
        """Gives the default parallelism. A given one is trusted, as YARN starts TaskManagers when a job needs them."""
        if not overview["slots-available"]:
            raise FlagError(
                f"The cluster at {self._flink.flink_master} has no free slot to size the job by, as is usual on YARN. "
                "Give --parallelism, the number of slots to ask for."
            )
        return int(overview["slots-available"])

    def _can_ship_code(self) -> bool:
        """TaskManagers read a staged wheel from the job server's folder, which by default is temporary and local."""
        has_own_code = self._options.view_as(WorkerOptions).sdk_container_image
        portable = self._options.view_as(PortableOptions)
        if not self._cluster:
            return bool(portable.environment_type)
        is_near = re.search(r"//(localhost|127\.0\.0\.1)\b", self._cluster.url)
        if is_near or self._uploads_jar or self._options.view_as(JobServerOptions).artifacts_dir:
            return True
        is_configured = portable.environment_config or portable.environment_options
        is_stock = portable.environment_type == "DOCKER" and not is_configured
        if (is_stock and not has_own_code) or self._options.view_as(SetupOptions).setup_file:
            raise FlagError(
                "The TaskManagers could not fetch the code that is staged for Beam's containers. "
                "Give --flink_submit_uber_jar, or an --artifacts_dir that they all see."
            )
        return False

    def _jar(self) -> str:
        flink = self._flink
        artifact = f"org.apache.beam:beam-runners-flink-{flink.flink_version}-job-server:{beam.__version__}"
        command = f"mvn dependency:copy -Dartifact={artifact} -DoutputDirectory=."
        advice = f"Fetch it with `{command}`, and give --flink_job_server_jar."
        jar = flink.flink_job_server_jar
        named = _JAR_NAME.search(jar or "")
        if named:
            flink_matters = self._cluster or self._launch.gives("flink_version")
            if named[2] != beam.__version__ or (flink_matters and named[1] != flink.flink_version):
                wanted = f"Flink {flink.flink_version} and Beam {beam.__version__}"
                raise LaunchError(f"{jar} is for Flink {named[1]} and Beam {named[2]}, not {wanted}. {advice}")
        if not jar or "://" in jar:
            socket.setdefaulttimeout(_DOWNLOAD_STALL_SECONDS)  # Beam's download has no timeout.
            try:
                cache = self._options.view_as(JobServerOptions).jar_cache_dir
                jar = JavaJarServer.local_jar(FlinkJarJobServer(self._options).path_to_jar(), cache)
            except (RuntimeError, OSError) as error:
                raise LaunchError(f"Beam's job server jar for Flink cannot be downloaded. {advice}") from error
            finally:
                socket.setdefaulttimeout(None)
        if not zipfile.is_zipfile(jar):
            problem = "is not a jar" if os.path.exists(jar) else "does not exist"
            raise LaunchError(f"The job server jar {jar} {problem}. {advice}")
        return os.path.abspath(str(jar))

    def run(self, build: Build, show: Report | None) -> str | None:
        with contextlib.ExitStack() as stack:
            options = self.options_for_job(stack)
            if self._uploads_jar:  # Beam's stand-in for the job server then runs in this process.
                stack.enter_context(listening_on_loopback())
            submission = _ClusterSubmission(options, self._cluster) if self._cluster else Submission(options)
            return submission.run(build)

    def options_for_job(self, stack: contextlib.ExitStack) -> PipelineOptions:
        """Gives the job's options. The worker pool and the folders that they name last as long as the stack."""
        portable = self._options.view_as(PortableOptions)
        if not portable.environment_type:
            # Beam's defaults are threads that share one GIL when embedded, and Docker on a cluster.
            pool = f"localhost:{POOL_PORT}" if self._cluster else stack.enter_context(serving_workers(0))
            portable.environment_type = "EXTERNAL"
            if not portable.environment_config and not portable.environment_options:
                portable.environment_config = pool
        ask_pool_for_our_version(self._options)
        if self._ships_code:
            stack.enter_context(shipping_our_code(self._options, self._launch.extras))
        cloud = self._options.view_as(GoogleCloudOptions)
        cloud.job_name = cloud.job_name or f"beam-pipeline-{uuid.uuid4().hex[:12]}"

        # Only the job server knows these flags, so they must be among the words that it is sent.
        defaults = {"number_of_execution_retries": "1"}  # Flink also repeats a job that is sure to fail again.
        if self._launch.gives("checkpointing_interval"):
            # With checkpoints, Beam keeps finished sources open for ever, and the job would never end.
            defaults["shutdown_sources_after_idle_ms"] = "0"
        if not self._cluster:
            defaults["flink_conf_dir"] = folder = stack.enter_context(tempfile.TemporaryDirectory())
            _write_embedded_settings(Path(folder), self._flink.parallelism)
        added = [f"--{flag}={value}" for flag, value in defaults.items() if not self._launch.gives(flag)]
        return PipelineOptions([*self._launch.arguments, *added], **self._options.get_all_options(drop_default=True))


def _write_embedded_settings(folder: Path, parallelism: int) -> None:
    """An embedded Flink has 2,048 network buffers, and the graph's need grows with the square of the parallelism."""
    size = f"{max(NETWORK_EDGES * parallelism * (parallelism + 2), 2048) * _BUFFER_KIB}kb"
    write_settings(folder, {"taskmanager.memory.network.min": size, "taskmanager.memory.network.max": size})


class _ClusterSubmission(Submission):
    """Beam does not tell Flink's id for the job, so the job is found by its name."""

    def __init__(self, options: PipelineOptions, cluster: FlinkCluster) -> None:
        super().__init__(options)
        self._cluster = cluster
        self._name = options.view_as(GoogleCloudOptions).job_name
        self._namesakes = cluster.job_ids(self._name)

    def _job_id(self) -> str | None:
        return next((job for job in self._cluster.job_ids(self._name) if job not in self._namesakes), None)

    def describe(self, result: Any) -> str:
        deadline = time.monotonic() + _ARRIVAL_SECONDS
        job = self._job_id()
        while not job and time.monotonic() < deadline and not PipelineState.is_terminal(result.state):
            time.sleep(0.5)
            job = self._job_id()
        if job:
            return f"Job {job}: {self._cluster.url}/#/job/running/{job}"
        return f"Job {self._name}: {self._cluster.url}"

    def cancel(self, result: Any) -> None:
        # Ctrl-C has also reached the job server, and the uber jar's way to cancel asks a wrong URL.
        job = self._job_id()
        if job:
            self._cluster.cancel(job)
        else:
            result.cancel()

    def cause_of(self, error: Exception) -> Exception:
        with contextlib.suppress(OSError, KeyError):
            job = self._job_id()
            trace = self._cluster.failure(job) if job else None
            if trace:
                return RuntimeError(trace)
        return error
