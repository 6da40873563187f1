"""Which steps of a graph a portable runner, such as Flink, puts into one stage.

This writes out the rule of Beam's `GreedyPCollectionFusers`. A ParDo joins the stage of its input unless it has a side
input, state or timers, or runs in another environment. Every other primitive but a Flatten belongs to the runner.
"""

from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_runner_api_pb2

PAR_DO = common_urns.primitives.PAR_DO.urn
FLATTEN = common_urns.primitives.FLATTEN.urn
GROUP_BY_KEY = common_urns.primitives.GROUP_BY_KEY.urn


class Graph:
    def __init__(self, pipeline):
        components = pipeline.to_runner_api().components
        self.steps = {step.unique_name: step for step in components.transforms.values() if not step.subtransforms}

    def named(self, part):
        (name,) = (name for name in self.steps if part in name)
        return name

    def side_inputs(self, name):
        step = self.steps[name]
        if step.spec.urn != PAR_DO:
            return set()
        return {step.inputs[tag] for tag in beam_runner_api_pb2.ParDoPayload.FromString(step.spec.payload).side_inputs}

    def consumers(self, name):
        """Gives the steps whose main input is an output of this one."""
        outputs = set(self.steps[name].outputs.values())
        return [other for other in self.steps if outputs & self.main_inputs(other)]

    def main_inputs(self, name):
        return set(self.steps[name].inputs.values()) - self.side_inputs(name)

    def can_fuse(self, name, producer):
        step = self.steps[name]
        if step.spec.urn == FLATTEN:
            return True
        if step.spec.urn != PAR_DO or self.steps[producer].environment_id not in ("", step.environment_id):
            return False
        payload = beam_runner_api_pb2.ParDoPayload.FromString(step.spec.payload)
        return not (payload.side_inputs or payload.state_specs or payload.timer_family_specs)

    def stage_from(self, name):
        """Gives this step, and all that are fused after it."""
        stage = {name}
        for consumer in self.consumers(name):
            if self.can_fuse(consumer, name):
                stage |= self.stage_from(consumer)
        return stage
