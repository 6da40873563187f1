"""What we use of Beam and fsspec that they do not promise to keep. Check this list when the pinned version moves."""

import pkgutil
import re

import pytest

from tests.support.tools import ROOT

INTERNALS = {
    "apache_beam.internal.gcp.auth:get_service_credentials": "GCS gets the credentials that Beam's flags ask for",
    "apache_beam.internal.pickler:dumps": "Dask's stages hold lambdas",
    "apache_beam.io.aws.clients.client_options:get_client_kwargs": "S3 gets the settings of Beam's flags",
    "apache_beam.io.filesystem:FileSystem._list": "a literal listing, on Beam's other file systems",
    "apache_beam.io.filesystems:FileSystems._pipeline_options": "the options of the job that a worker runs",
    "apache_beam.options.pipeline_options:PipelineOptions._add_argparse_args": "the names of Beam's flags",
    "apache_beam.options.pipeline_options:_BeamArgumentParser": "the names of Beam's flags",
    "apache_beam.pvalue:AsSideInput._view_options": "side inputs on Dask",
    "apache_beam.runners.common:DoFnRunner": "DoFns on Dask",
    "apache_beam.runners.portability.flink_runner:FlinkJarJobServer.path_to_jar": "the jar is checked before launch",
    "apache_beam.runners.portability.fn_api_runner.worker_handlers:GrpcWorkerHandler.host_from_worker": "our workers",
    "apache_beam.runners.worker.opcounters:OperationCounters.update_from": "local workers measure no sizes",
    "apache_beam.runners.worker.sdk_worker:SdkHarness": "DirectRunner's workers",
    "apache_beam.runners.worker.sdk_worker_main:main": "the pool's workers",
    "apache_beam.runners.worker.statesampler:StateSampler": "a bundle ends without a wait",
    "apache_beam.transforms.core:get_function_args_defaults": "DirectRunner remembers its answers",
    "apache_beam.transforms.sideinputs:SideInputMap": "side inputs on Dask",
    "apache_beam.utils.subprocess_server:JavaJarServer.local_jar": "the jar is checked before launch",
    "fsspec.implementations.webhdfs:WebHDFS._call": "a rename that replaces its target",
}
# These exist only on instances. The tests of flags and of the job server reach them.
INSTANCE_ATTRIBUTES = {"_option_string_actions", "_job_id"}
NAMED_TUPLE_METHODS = {"_asdict", "_fields", "_replace"}


@pytest.mark.parametrize("name", INTERNALS)
def test_it_is_still_there(name):
    pkgutil.resolve_name(name)


def test_the_list_is_whole():
    paths = [*ROOT.glob("runners/*.py"), *ROOT.glob("transforms/storage/*.py")]
    source = "".join(path.read_text(encoding="utf-8") for path in paths)
    modules = set(
        re.findall(r"from ((?:apache_beam|grpc)\S*\.(?:internal|common|portability|worker|_)\S*) import", source)
    )
    known = [name.partition(":")[0] for name in INTERNALS]
    assert not [one for one in modules if "portability.api" not in one and not any(k.startswith(one) for k in known)]
    private = set(re.findall(r"(?<!\bself)(?<!super\(\))(?<!\bos)\.(_[a-zA-Z]\w*[a-z])\b", source))
    assert private - INSTANCE_ATTRIBUTES - NAMED_TUPLE_METHODS <= {re.split("[.:]", name)[-1] for name in INTERNALS}
