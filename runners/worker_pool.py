"""A Beam worker pool that starts each worker as a process of this Python, with the job's options.

Beam's own pool, outside its container, runs whatever `python` is on PATH and hands it no options,
so that --s3_endpoint_url and --hdfs_host never reach the workers.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions
from apache_beam.portability.api import (
    beam_fn_api_pb2,
    beam_fn_api_pb2_grpc,
    beam_provision_api_pb2,
    beam_provision_api_pb2_grpc,
)
from google.protobuf import json_format, text_format

from beam_pipeline.runners.engine import LaunchError
from beam_pipeline.runners.wheel import code_identity

_IDENTITY_PARAMETER = "beam_pipeline_identity"
_WORKER = (
    "from beam_pipeline.runners.machine import keep_freed_memory, end_with_parent;"
    "keep_freed_memory(); end_with_parent();"
    "from apache_beam.runners.worker.sdk_worker_main import main; main([])"
)


def ask_pool_for_our_version(options: PipelineOptions) -> None:
    """Adds this code's identity to the job's environment, if that is a pool. Our pool refuses any other than its own.

    The launcher cannot ask the pools itself, since each listens only on its TaskManager's loopback.
    """
    portable = options.view_as(PortableOptions)
    address = portable.environment_config or portable.lookup_environment_option("external_service_address")
    if portable.environment_type != "EXTERNAL" or not address:
        return
    pool = json.loads(address) if address.lstrip().startswith("{") else {"url": address}
    pool["params"] = (pool.get("params") or {}) | {_IDENTITY_PARAMETER: code_identity()}
    portable.environment_config = json.dumps(pool)
    portable.environment_options = None


class _Pool(beam_fn_api_pb2_grpc.BeamFnExternalWorkerPoolServicer):
    def __init__(self) -> None:
        self.workers: set[subprocess.Popen[bytes]] = set()

    def StartWorker(self, request: Any, context: Any) -> Any:
        code_identity.cache_clear()  # A worker runs what is installed now, which may be newer than this process.
        wanted = request.params.get(_IDENTITY_PARAMETER)
        if wanted and wanted != code_identity():
            return beam_fn_api_pb2.StartWorkerResponse(
                error=f"LaunchError: The worker pool on {socket.gethostname()} has {code_identity()}, "
                f"and the launcher has {wanted}. Install the same version there, and restart the pool."
            )
        try:
            environment = os.environ | _worker_environment(request)
            worker = subprocess.Popen([sys.executable, "-c", _WORKER], env=environment, stdin=subprocess.DEVNULL)
        except (OSError, grpc.RpcError) as error:
            return beam_fn_api_pb2.StartWorkerResponse(error=str(error))
        self.workers.add(worker)
        threading.Thread(target=self._forget_when_ended, args=(worker,), daemon=True).start()
        return beam_fn_api_pb2.StartWorkerResponse()

    def _forget_when_ended(self, worker: "subprocess.Popen[bytes]") -> None:
        worker.wait()
        self.workers.discard(worker)

    def StopWorker(self, request: Any, context: Any) -> Any:
        # Two TaskManagers may use one id, so nothing is killed. A worker ends when its TaskManager hangs up.
        return beam_fn_api_pb2.StopWorkerResponse()


def _worker_environment(request: Any) -> dict[str, str]:
    with grpc.insecure_channel(request.provision_endpoint.url) as channel:
        ask = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel).GetProvisionInfo
        info = ask(beam_provision_api_pb2.GetProvisionInfoRequest(), 30, [("worker_id", request.worker_id)]).info
    # The workers must import the code that this pool runs, also from a checkout that is not installed.
    search_path = [os.environ.get("PYTHONPATH")]
    checkout = Path(__file__).resolve().parents[1]
    if (checkout / "setup.py").exists():
        search_path.append(str(checkout))
    return {
        "WORKER_ID": request.worker_id,
        "CONTROL_API_SERVICE_DESCRIPTOR": text_format.MessageToString(request.control_endpoint),
        "LOGGING_API_SERVICE_DESCRIPTOR": text_format.MessageToString(request.logging_endpoint),
        "PIPELINE_OPTIONS": json_format.MessageToJson(info.pipeline_options),
        "RUNNER_CAPABILITIES": " ".join(info.runner_capabilities),
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
    }


@contextlib.contextmanager
def serving_workers(port: int) -> Iterator[str]:
    """Gives the pool's address. It listens on loopback only: whoever can reach it can run code."""
    pool = _Pool()
    server = grpc.server(ThreadPoolExecutor(8), options=[("grpc.so_reuseport", 0)])
    try:
        port = server.add_insecure_port(f"127.0.0.1:{port}")
    except RuntimeError:
        raise LaunchError(f"The worker pool cannot listen on port {port}. Is another one running?") from None
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0)
        for worker in list(pool.workers):
            worker.kill()


def serve(port: int) -> None:
    """Serves workers until SIGTERM or Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), serving_workers(port) as address:
        print(f"The worker pool listens on {address}.", flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
