"""Beam's Java fuser, which cuts a graph into stages when a job is submitted to Flink."""

import subprocess

import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.portable_runner import PortableRunner
from apache_beam.transforms.environments import ExternalEnvironment

from tests.support.tools import java

_STAGE = "beam:runner:executable_stage:v1"


class FusedGraph:
    """The stages of a graph, and the steps between them that Flink runs itself."""

    def __init__(self, proto):
        self._parts = proto.components
        self._roots = [self._parts.transforms[name] for name in proto.root_transform_ids]
        payloads = [step.spec.payload for step in self._steps(_STAGE)]
        self._stages = list(map(beam_runner_api_pb2.ExecutableStagePayload.FromString, payloads))

    def _steps(self, urn):
        return [step for step in self._roots if step.spec.urn == urn]

    def _coder(self, collection):
        return self._parts.pcollections[collection].coder_id

    def _stage_with(self, part):
        (stage,) = (stage for stage in self._stages if any(part in name for name in _names_in(stage)))
        return stage

    def steps_fused_with(self, part):
        """Gives the names of the steps in the one stage that has a step whose name holds `part`."""
        return _names_in(self._stage_with(part))

    def has_side_input(self, part):
        return bool(self._stage_with(part).side_inputs)

    def batches_that_leave_a_stage(self):
        outputs = [output for stage in self._stages for output in stage.outputs]
        return [self._parts.pcollections[name].unique_name for name in outputs if "BatchCoder" in self._coder(name)]

    def flattens_that_mix_coders(self):
        return [
            step.unique_name
            for step in self._steps(common_urns.primitives.FLATTEN.urn)
            if len({self._coder(name) for name in [*step.inputs.values(), *step.outputs.values()]}) > 1
        ]

    def network_edges(self):
        """A grouping is one edge, and a side input two."""
        groupings = self._steps(common_urns.primitives.GROUP_BY_KEY.urn)
        return len(groupings) + 2 * sum(len(stage.side_inputs) for stage in self._stages)


def _names_in(stage):
    return [stage.components.transforms[name].unique_name for name in stage.transforms]


@pytest.fixture(scope="session")
def fuse(tmp_path_factory):
    """A function from a pipeline to its `FusedGraph`. It raises ValueError if the fuser refuses the graph."""
    file = tmp_path_factory.mktemp("fuser") / "graph.pb"
    with subprocess.Popen(java("beam", "Fuse"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as fuser:

        def fuse(pipeline):
            graph = pipeline.to_runner_api(default_environment=ExternalEnvironment("127.0.0.1:50000"))
            file.write_bytes(PortableRunner._optimize_pipeline(graph, PipelineOptions([])).SerializeToString())
            print(file, file=fuser.stdin, flush=True)
            answer = fuser.stdout.readline().strip()
            if answer != "fused":
                raise ValueError(f"The fuser refuses the graph: ...{answer[-300:]}")
            return FusedGraph(beam_runner_api_pb2.Pipeline.FromString(file.read_bytes()))

        yield fuse
