"""BuildProfiles, the steps that it is made of, and the other steps of a job that concern users."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import TaggedOutput

from beam_pipeline.transforms.core.batches import Context
from beam_pipeline.transforms.core.ptransforms import BatchingFn, Composite, GatherFn, each_batch, type_in_kind
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.exchange.ptransforms import Bucket, SumByBucket, SumWithinBundles
from beam_pipeline.transforms.profiles.counts import BY_USER
from beam_pipeline.transforms.profiles.figures import UserFigures
from beam_pipeline.transforms.profiles.mongo import KEPT_BY_USER, DatabaseMetrics, ProfileStore, gone_users, users_batch
from beam_pipeline.transforms.profiles.profile import Profile, Tastes, profiles_in
from beam_pipeline.transforms.profiles.rule import LabelRule
from beam_pipeline.transforms.profiles.scope import Scope
from beam_pipeline.transforms.profiles.usage import (
    UsageCounter,
    check_date_orders,
    usage_batch,
    usage_of,
    with_instants,
)
from beam_pipeline.transforms.records.model import column_of
from beam_pipeline.transforms.records.times import TimeParser

_PROFILES_PER_BATCH = 20_000


class BuildProfiles(beam.PTransform):
    """Turns tagged records into a `Profile` for each user and window, and tagged batches into batches of profiles.

    A user who has no tagged record gets none.

    Args:
        settings: The command line's flags for labels: `min_affinity`, `min_days`, `min_titles` and `min_share`.
        timezone: The zone whose midnights part the days, such as Asia/Shanghai.
    """

    def __init__(self, *, timezone: str = "UTC", **settings: Any) -> None:
        super().__init__()
        self._rule = LabelRule(**settings)
        self._time_parser = TimeParser(timezone)

    def expand(self, tagged: beam.PCollection) -> beam.PCollection:
        if tagged.windowing.windowfn.is_merging():
            by_user = tagged | beam.FlatMap(_keyed_by_user).with_output_types(tuple[str, Any]) | beam.GroupByKey()
            return _SessionProfilesFn(self._rule, self._time_parser).applied_to(by_user, Profile)
        batches = GatherFn(lambda element: (usage_of(element), 0), usage_batch).applied_to(tagged, pa.RecordBatch)
        counts = batches | ReadOwnTimes(self._time_parser) | CountUsage(self._time_parser)
        buckets: beam.PCollection = {"counts": counts} | SumByBucket(BY_USER)
        profiles = (buckets | MakeProfiles(self._rule)).profiles
        return profiles | "Answer in kind" >> beam.FlatMap(_in_kind).with_output_types(type_in_kind(tagged, Profile))


def _in_kind(profiles: Any) -> Iterator[Any]:
    yield from profiles_in(profiles.table) if Context.of(profiles.table).gathered else [profiles.table]


class ReadOwnTimes(beam.PTransform):
    """Turns the times of batches into instants. It fails if some dates have the day first and others the month."""

    def __init__(self, time_parser: TimeParser) -> None:
        super().__init__()
        self._time_parser = time_parser

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        read = batches | "Read" >> beam.FlatMap(_read_times, self._time_parser).with_outputs("orders", main="batches")
        read.batches.element_type = pa.RecordBatch
        keyed = read.orders | "Key" >> beam.Map(lambda order: (0, order)).with_output_types(tuple[int, str])
        _ = keyed | beam.GroupByKey() | "Compare" >> beam.MapTuple(lambda _, orders: check_date_orders(set(orders)))
        return read.batches


def _read_times(batch: Any, time_parser: Any) -> Iterator[Any]:
    column_of(batch, "user")
    batch, orders = with_instants(batch, time_parser)
    for order in orders:
        yield TaggedOutput("orders", order)
    yield batch


class CountUsage(beam.PTransform):
    """Turns tagged batches into partial counts. The time parser's zone decides the days."""

    def __init__(self, time_parser: TimeParser) -> None:
        super().__init__()
        self._time_parser = time_parser

    def expand(self, tagged: beam.PCollection) -> beam.PCollection:
        return tagged | SumWithinBundles(partial(UsageCounter, self._time_parser))


class MadeProfiles(NamedTuple):
    profiles: beam.PCollection  # `Bucket`s, each with a batch of profiles.
    whole: beam.PCollection  # `Bucket`s, each with all its profiles, even if it has none.
    figures: beam.PCollection  # Metrics.


class MakeProfiles(Composite):
    """Turns `Bucket`s of counts into profiles. A bucket that has a `Scope` is a job's, and gives `UserFigures` too."""

    def __init__(self, rule: LabelRule, has_trend: bool = False) -> None:
        super().__init__()
        self._rule = rule
        self._has_trend = has_trend

    def expand(self, buckets: beam.PCollection) -> MadeProfiles:
        made = buckets | beam.FlatMap(_profiles, self._rule, self._has_trend).with_outputs("figures", main="whole")
        made.whole.element_type = Bucket
        made.figures.element_type = Any
        return MadeProfiles(made.whole | beam.FlatMap(_slices).with_output_types(Bucket), made.whole, made.figures)


def _profiles(bucket: Any, rule: LabelRule, has_trend: bool) -> Iterator[Any]:
    counts = (bucket.scope or Scope()).counted(bucket.table)
    tastes = Tastes.of(counts, rule)
    if bucket.scope:
        yield TaggedOutput("figures", UserFigures.of(tastes, counts, bucket.scope.trend if has_trend else None))
    yield Bucket(Context.of(bucket.table).stamp(tastes.profiles()), bucket.scope)


def _slices(bucket: Any) -> Iterator[Any]:
    profiles, context = bucket.table, Context.of(bucket.table)
    for start in range(0, len(profiles), _PROFILES_PER_BATCH):
        yield Bucket(context._replace(sequence=start).stamp(profiles.slice(start, _PROFILES_PER_BATCH)), bucket.scope)


def _keyed_by_user(element: Any) -> Iterator[Any]:
    """Windows merge within a key. With buckets as keys, one user's records would join another's sessions."""
    if isinstance(element, pa.RecordBatch):
        raise PipelineError("Sessions need single records, as a batch has no timestamp. Leave `batched` out.")
    user, time, matches = usage_of(element)
    if user:
        yield user, (time, matches)


class _SessionProfilesFn(BatchingFn):
    """Profiles many sessions as one batch, in which each session's number passes for a user."""

    def __init__(self, rule: LabelRule, time_parser: TimeParser) -> None:
        self._rule = rule
        self._time_parser = time_parser

    def prepare(self, element: Any) -> tuple[Any, int]:
        user = element[0]
        usages = list(element[1])
        return (user, usages), 30 * len(usages)

    def on_singles(self, held: list[Any], places: list[Any], side_input: Any) -> Iterator[Any]:
        counter = UsageCounter(self._time_parser)
        numbered: list[tuple[Any, ...]] = []
        for number, (_, usages) in enumerate(held):
            numbered += [(str(number), *usage) for usage in usages]
        counter.add(usage_batch(numbered))
        for profile in profiles_in(Tastes.of(counter.finish()[0], self._rule).profiles()):
            number = int(profile.user)
            user, _ = held[number]
            yield places[number].with_value(profile._replace(user=user))


class UpsertProfiles(beam.PTransform):
    """Writes the profiles of `MakeProfiles` to MongoDB, and gives metrics."""

    def __init__(self, store: ProfileStore) -> None:
        super().__init__()
        self._store = store

    def expand(self, profiles: beam.PCollection) -> beam.PCollection:
        return profiles | beam.Map(_upsert, self._store)


class PruneProfiles(beam.PTransform):
    """Takes the users who have none of the profiles of `MakeProfiles` out of MongoDB, and gives metrics.

    Args:
        context: A collection of the run's one `Context`.
        scope: A collection of the one `Scope` of the profiles. Nothing is taken out before it comes, or if it is None.
    """

    def __init__(self, store: ProfileStore, context: beam.PCollection, scope: beam.PCollection) -> None:
        super().__init__()
        self._store = store
        self._context = context
        self._scope = scope

    def expand(self, profiles: beam.PCollection) -> beam.PCollection:
        # The users of both sides meet by bucket, so that no worker needs them all.
        stored = beam.FlatMap(_stored_users, self._store).with_output_types(pa.RecordBatch)
        sides = {"kept": profiles | "Kept" >> each_batch(_kept_users), "stored": self._context | "Stored" >> stored}
        return sides | SumByBucket(KEPT_BY_USER, self._scope) | "Prune" >> beam.Map(_prune, self._store)


def _upsert(profiles: Any, store: ProfileStore) -> Any:
    return store.upsert(profiles.table, profiles.scope)


def _kept_users(profiles: Any) -> Any:
    return Context.of(profiles.table).stamp(users_batch(profiles.table["user"], are_kept=True))


def _stored_users(context: Any, store: ProfileStore) -> Iterator[Any]:
    for number, users in enumerate(store.users()):
        yield context._replace(part=number).stamp(users_batch(users, are_kept=False))


def _prune(users: Any, store: ProfileStore) -> Any:
    return store.remove(gone_users(users.table), users.scope.high_water_mark) if users.scope else DatabaseMetrics()
