"""job_server.py PORT: Beam's Python job server, which speaks the protocol of Flink's, on loopback."""

import sys
import threading

from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.runners.portability.local_job_service import LocalJobServicer

from beam_pipeline.runners.machine import listening_on_loopback

with listening_on_loopback():
    worker_handlers.ExternalWorkerHandler.host_from_worker = lambda handler: "127.0.0.1"
    servicer = LocalJobServicer()
    servicer.start_grpc_server(int(sys.argv[1]))
    threading.Event().wait()
