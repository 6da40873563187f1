"""A Beam graph as stages for Dask.

Adjacent ParDos fuse into a stage. Stages meet in channels: a grouping, a side input, or a plain hand-over.
"""

import enum
from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.runners.common import DoFnSignature

from beam_pipeline.runners.engine import LaunchError


class ChannelKind(enum.Enum):
    GROUPING = enum.auto()
    SIDE_INPUT = enum.auto()
    HAND_OVER = enum.auto()


class Channel(NamedTuple):
    number: int
    kind: ChannelKind
    combine: Any = None  # The CombineFn of a grouping that has one.


class View(NamedTuple):
    """A side input, as Beam's `SideInputMap` needs it."""

    kind: Any
    options: Any
    channel: int


class Step(NamedTuple):
    label: str
    call: tuple[Any, Any, Any]  # The DoFn, and its positional and named arguments.
    views: list[View]
    sources: list[int]  # Collections are known by number. There are several where they were flattened.
    outputs: dict[str | None, int]


@dataclass(eq=False)
class Stage:
    name: str
    source: Channel | None  # An impulse has none.
    root: int
    steps: list[Step] = field(default_factory=list)
    outlets: list[tuple[int, Channel]] = field(default_factory=list)

    @property
    def channels(self) -> list[Channel]:
        return list({channel.number: channel for _, channel in self.outlets}.values())

    @property
    def views(self) -> list[View]:
        return [view for step in self.steps for view in step.views]


def stages_of(pipeline: beam.Pipeline) -> list[Stage]:
    """Gives the stages in an order in which they can run."""
    fuser = _Fuser()
    fuser.add(pipeline.transforms_stack[0])
    return list(TopologicalSorter(fuser.needs).static_order())


class _Fuser:
    def __init__(self) -> None:
        self.needs: dict[Stage, set[Stage]] = {}
        self._homes: dict[Any, list[tuple[Stage, int]]] = {}  # A flattened collection is made in several stages.
        self._channels = 0

    def add(self, applied: Any) -> None:
        transform, label = applied.transform, applied.full_label
        is_combine = isinstance(transform, beam.CombinePerKey) and not (transform.args or transform.kwargs)
        if is_combine or isinstance(transform, beam.GroupByKey):
            combine = transform.fn if is_combine else None
            self._start(applied.outputs[None], label, applied.inputs[0], ChannelKind.GROUPING, combine)
        elif applied.parts or all(output in self._homes for output in applied.outputs.values()):  # Or it does nothing.
            for part in applied.parts:
                self.add(part)
        elif isinstance(transform, beam.Impulse):
            self._start(applied.outputs[None], label)
        elif isinstance(transform, beam.Flatten):
            self._homes[applied.outputs[None]] = [home for one in applied.inputs for home in self._homes[one]]
        else:
            lacking = _lacking_feature(applied)
            if lacking:
                raise LaunchError(f"DaskRunner has no {lacking}, which the step {label!r} needs. Use another runner.")
            self._fuse(applied)

    def _start(self, collection: Any, name: str, source: Any = None, *kind: Any) -> None:
        channel, writers = self._connect(source, *kind) if source is not None else (None, set())
        stage = Stage(name, channel, id(collection))
        self.needs[stage] = writers
        self._homes[collection] = [(stage, stage.root)]

    def _connect(self, collection: Any, *kind: Any) -> tuple[Channel, set[Stage]]:
        self._channels += 1
        channel = Channel(self._channels, *kind)
        for stage, number in self._homes[collection]:
            stage.outlets.append((number, channel))
        return channel, {stage for stage, _ in self._homes[collection]}

    def _fuse(self, applied: Any) -> None:
        """A step after a Flatten joins each stage that feeds it, so that no task exists only to pass elements on."""
        views = []
        awaited: set[Stage] = set()
        for view in applied.side_inputs:
            channel, writers = self._connect(view.pvalue, ChannelKind.SIDE_INPUT)
            views.append(View(type(view), view._view_options(), channel.number))
            awaited |= writers
        source = applied.inputs[0]
        stages = [stage for stage, _ in self._homes[source]]
        if views and (len(stages) != 1 or any(self._follows(writer, stages[0]) for writer in awaited)):
            self._start(applied, applied.full_label, source, ChannelKind.HAND_OVER)
            source = applied
        sources_by_stage: defaultdict[Stage, list[int]] = defaultdict(list)
        for stage, number in self._homes[source]:
            sources_by_stage[stage].append(number)
        outputs = {tag: id(output) for tag, output in applied.outputs.items()}
        call = applied.transform.fn, applied.transform.args, applied.transform.kwargs
        for stage, sources in sources_by_stage.items():
            self.needs[stage] |= awaited
            stage.steps.append(Step(applied.full_label, call, views, sources, outputs))
        for output in applied.outputs.values():
            self._homes[output] = [(stage, id(output)) for stage in sources_by_stage]

    def _follows(self, later: Stage, earlier: Stage) -> bool:
        return later is earlier or any(self._follows(one, earlier) for one in self.needs[later])


def _lacking_feature(applied: Any) -> str | None:
    if not isinstance(applied.transform, beam.ParDo):
        return type(applied.transform).__name__
    signature = DoFnSignature(applied.transform.fn)
    needed = {
        "windows or triggers": not all(output.windowing.is_default() for output in applied.outputs.values()),
        "state or timers": signature.is_stateful_dofn(),
        "splittable DoFns": signature.is_splittable_dofn(),
        "process_batch": type(applied.transform.fn).process_batch is not beam.DoFn.process_batch,
    }
    return next((feature for feature, is_needed in needed.items() if is_needed), None)
