"""BuildProfiles, the steps that it is made of, and the other steps of a job that concern users."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton, TaggedOutput

from beam_pipeline.transforms.core.batches import Label, Origin, label_of, labelled
from beam_pipeline.transforms.core.ptransforms import (
    BatchingFn,
    Composite,
    GatherFn,
    SumMetrics,
    each_batch,
    type_in_kind,
    with_labels,
)
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.exchange.pieces import Exchange
from beam_pipeline.transforms.exchange.ptransforms import SumByBucket, SumWithinBundles
from beam_pipeline.transforms.profiles.counts import Counts, CountSumming
from beam_pipeline.transforms.profiles.database import ProfileStore
from beam_pipeline.transforms.profiles.half_lines import SummingWholeLines, half_line_counts, whole_lines, with_logs_of
from beam_pipeline.transforms.profiles.metrics import CountedMetrics, Trend
from beam_pipeline.transforms.profiles.own_times import check_date_orders, with_instants
from beam_pipeline.transforms.profiles.privacy import UserHasher
from beam_pipeline.transforms.profiles.profile import Profile, Thresholds, profile_batch, profiles_in
from beam_pipeline.transforms.profiles.pruning import UserSumming, gone_users, users_batch
from beam_pipeline.transforms.profiles.remapping import Remapper
from beam_pipeline.transforms.profiles.state import StatePart
from beam_pipeline.transforms.profiles.usage import UsageCounter, usage_batch, usage_of
from beam_pipeline.transforms.profiles.window import AsOf, Period, Reach, Window
from beam_pipeline.transforms.records.times import TimeParser
from beam_pipeline.transforms.storage.staging import Staged

_PROFILES_PER_BATCH = 20_000


class BuildProfiles(beam.PTransform):
    """Turns tagged records into a `Profile` for each user and window, and tagged batches into batches of profiles.

    A user who has no tagged record gets none.

    Args:
        min_titles: The distinct titles that a category needs to be a label.
        min_share: The share of the user's records that it needs too.
    """

    def __init__(self, *, min_titles: int = Thresholds.min_titles, min_share: float = Thresholds.min_share) -> None:
        super().__init__()
        self._thresholds = Thresholds(min_titles, min_share)

    def expand(self, tagged: beam.PCollection) -> beam.PCollection:
        if tagged.windowing.windowfn.is_merging():
            by_user = tagged | beam.FlatMap(_keyed_by_user).with_output_types(tuple[str, Any]) | beam.GroupByKey()
            return _SessionProfilesFn(self._thresholds).applied_to(by_user, Profile)
        batches = GatherFn(lambda element: (usage_of(element), 0), usage_batch).applied_to(tagged, pa.RecordBatch)
        counts = {"counts": batches | ReadOwnTimes() | CountUsage()} | SumByBucket(CountSumming())
        return counts | SumByShow() | MakeProfiles(self._thresholds, type_in_kind(tagged, Profile))

    def with_history(self, earlier: beam.PCollection, rules: beam.PCollection, time_parser: TimeParser) -> Any:
        """Kept for programs that call it. It gives a transform whose result is `(profiles, counts, period)`.

        `rules` holds one `(exchange, window)`.
        """

        @beam.ptransform_fn
        def with_history(tagged: beam.PCollection) -> Any:
            labelled_tagged = tagged | "Label records" >> with_labels(AsSingleton(rules))
            labelled_earlier = earlier | "Label counts" >> with_labels(AsSingleton(rules))
            built = labelled_tagged | BuildProfilesByDay(self._thresholds, time_parser, labelled_earlier, rules)
            return built.profiles, built.counts, built.period

        return with_history()


class ReadOwnTimes(beam.PTransform):
    """Turns the times of batches into instants. It fails if some dates have the day first and others the month."""

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        read = batches | "Read" >> beam.FlatMap(_read_times).with_outputs("orders", main="batches")
        read.batches.element_type = pa.RecordBatch
        keyed = read.orders | "Key" >> beam.Map(lambda order: (0, order)).with_output_types(tuple[int, str])
        _ = keyed | beam.GroupByKey() | "Compare" >> beam.MapTuple(lambda _, orders: check_date_orders(set(orders)))
        return read.batches


def _read_times(batch: Any) -> Iterator[Any]:
    batch, orders = with_instants(batch)
    for order in orders:
        yield TaggedOutput("orders", order)
    yield batch


class CountUsage(beam.PTransform):
    """Turns tagged batches into partial counts. Given a time parser, which knows the zone, it counts by day."""

    def __init__(self, time_parser: TimeParser | None = None) -> None:
        super().__init__()
        self._time_parser = time_parser

    def expand(self, tagged: beam.PCollection) -> beam.PCollection:
        return tagged | SumWithinBundles(partial(UsageCounter, self._time_parser))


class SumByShow(beam.PTransform):
    """Adds the counts of each bucket of users up by show. If the counts carry a `Window`, only its days count."""

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        return counts | each_batch(_by_show)


def _by_show(batch: Any) -> Any:
    return _counts_in_window(batch).by_show().to_batch().replace_schema_metadata(batch.schema.metadata)


def _counts_in_window(batch: pa.RecordBatch) -> Counts:
    counts = Counts.from_batch(batch)
    window = label_of(batch, Window)
    return window.applied_to(counts) if window else counts


class MakeProfiles(beam.PTransform):
    """Turns the counts of `SumByShow` into profiles."""

    def __init__(self, thresholds: Thresholds, output_type: Any = pa.RecordBatch) -> None:
        super().__init__()
        self._thresholds = thresholds
        self._output_type = output_type

    def expand(self, by_show: beam.PCollection) -> beam.PCollection:
        return by_show | beam.FlatMap(_profiles, self._thresholds).with_output_types(self._output_type)


def _profiles(batch: Any, thresholds: Thresholds) -> Iterator[Any]:
    profiles = profile_batch(Counts.from_batch(batch), thresholds)
    origin = Origin.of(batch)
    for start in range(0, len(profiles), _PROFILES_PER_BATCH):
        part = profiles.slice(start, _PROFILES_PER_BATCH)
        if origin.gathered:
            yield from profiles_in(part)
        else:
            yield labelled(part, [origin._replace(sequence=start), label_of(batch, AsOf), label_of(batch, Exchange)])


class CountTitles(beam.PTransform):
    """Turns the counts of `SumByShow` into `CountedMetrics`, which have each title's records and users."""

    def expand(self, by_show: beam.PCollection) -> beam.PCollection:
        return by_show | beam.Map(_title_metrics)


def _title_metrics(batch: Any) -> Any:
    return CountedMetrics.of_shows(Counts.from_batch(batch))


class CountKeywordsAndDays(beam.PTransform):
    """Turns the counts of `BuildProfilesByDay` into the rest of the `CountedMetrics`."""

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        return counts | beam.Map(_keyword_and_day_metrics)


def _keyword_and_day_metrics(batch: Any) -> Any:
    return CountedMetrics.of_keywords_and_days(_counts_in_window(batch), label_of(batch, Trend) or Trend())


class ProfilesByDay(NamedTuple):
    profiles: beam.PCollection  # Batches, which carry an `AsOf`.
    counts: beam.PCollection  # A batch for each bucket of users, with all days, inside the window or not.
    period: beam.PCollection  # One `Totals`, which has the `Period` that the profiles count.
    by_show: beam.PCollection  # A batch for each bucket of users, with only the days inside the window.


class BuildProfilesByDay(Composite):
    """Builds a job's profiles, from its tagged batches and the counts of earlier runs.

    Args:
        earlier: Batches of counts.
        labels: A collection of one tuple of labels, which has the `Window` if there is one.
        awaited: Collections of one element. No profile is made until they are all there.
    """

    def __init__(
        self,
        thresholds: Thresholds,
        time_parser: TimeParser,
        earlier: beam.PCollection,
        labels: beam.PCollection,
        *awaited: beam.PCollection,
    ) -> None:
        super().__init__()
        self._thresholds = thresholds
        self._time_parser = time_parser
        self._earlier = earlier
        self._singletons = (labels, *awaited)

    def expand(self, tagged: beam.PCollection) -> ProfilesByDay:
        whole = tagged | "Whole lines" >> each_batch(whole_lines)
        halves = beam.FlatMap(_half_line_counts, self._time_parser).with_output_types(pa.RecordBatch)
        partials = {
            "counts": whole | CountUsage(self._time_parser),
            "half lines": tagged | "Count half lines" >> halves,
            "earlier counts": self._earlier,
        }
        periods = [counts | f"Period of {name}" >> beam.Map(_period_of) for name, counts in partials.items()]
        period = periods | beam.Flatten() | "Whole period" >> beam.CombineGlobally(SumMetrics())
        labels = period | "Add as_of" >> beam.Map(_with_as_of, *map(AsSingleton, self._singletons))
        counts = partials | SumByBucket(SummingWholeLines(), labels)
        by_show = counts | SumByShow()
        return ProfilesByDay(by_show | MakeProfiles(self._thresholds), counts, period, by_show)


def _half_line_counts(tagged: Any, time_parser: TimeParser) -> Iterator[Any]:
    return half_line_counts(tagged, time_parser)


def _period_of(counts: Any) -> Any:
    return Period.of(Counts.from_batch(counts), label_of(counts, Window), label_of(counts, Reach))


def _with_as_of(totals: Any, labels: Any, *awaited: Any) -> Any:
    return *labels, totals[Period].as_of, Trend.of(totals[Period])


def _keyed_by_user(element: Any) -> Iterator[Any]:
    """Windows merge within a key. With buckets as keys, one user's records would join another's sessions."""
    if isinstance(element, pa.RecordBatch):
        raise PipelineError("Sessions need single records, as a batch has no timestamp. Leave `batched` out.")
    user, time, matches = usage_of(element)
    if user:
        yield user, (time, matches)


class _SessionProfilesFn(BatchingFn):
    """Profiles many sessions as one batch, in which each session's number passes for a user."""

    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds

    def prepare(self, element: Any) -> tuple[Any, int]:
        user = element[0]
        usages = list(element[1])
        return (user, usages), 30 * len(usages)

    def on_singles(self, held: list[Any], places: list[Any], side_input: Any) -> Iterator[Any]:
        counter = UsageCounter(None)
        numbered: list[tuple[Any, ...]] = []
        for number, (_, usages) in enumerate(held):
            numbered += [(str(number), *usage) for usage in usages]
        counter.add(usage_batch(numbered))
        for profile in profiles_in(profile_batch(counter.counts().by_show(), self._thresholds)):
            number = int(profile.user)
            user, _ = held[number]
            yield places[number].with_value(profile._replace(user=user))


class HashUsersFn(beam.DoFn):
    def __init__(self, key_reference: str) -> None:
        self._key_reference = key_reference

    def setup(self) -> None:
        self._hasher = UserHasher(self._key_reference)

    def process(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        yield batch.set_column(batch.schema.names.index("user"), "user", self._hasher.hash_all(batch["user"]))


class StateItem(NamedTuple):
    """The work of reading one part of an earlier result's state."""

    number: int
    part: StatePart
    labels: tuple[Label | None, ...]
    remap_to: Staged | None  # The index whose titles and categories the counts are to have.


class ReadStateFn(beam.DoFn):
    """Turns a `StateItem` into labelled batches of counts."""

    def setup(self) -> None:
        self._remapper: Remapper | None = None

    def process(self, item: Any) -> Iterator[pa.RecordBatch]:
        if item.remap_to and not self._remapper:
            self._remapper = Remapper(item.remap_to.open())
        for batch in item.part.batches():
            counts = Counts.from_batch(batch).with_plain_users(item.part.may_have_decimals)
            if self._remapper:
                counts = replace(counts, sets=self._remapper.remapped(counts.sets))
            yield labelled(with_logs_of(batch, counts), [*item.labels, Origin(item.number)])


class StoreProfiles(beam.PTransform):
    """Writes the result of `BuildProfilesByDay` to MongoDB, and gives metrics.

    Args:
        exchange: A collection of one `Exchange`, whose buckets are those of the profiles.
    """

    def __init__(self, store: ProfileStore, exchange: beam.PCollection, period: beam.PCollection) -> None:
        super().__init__()
        self._store = store
        self._exchange = exchange
        self._period = period

    def expand(self, profiles: beam.PCollection) -> beam.PCollection:
        upserted = profiles | "Upsert" >> beam.Map(_upsert, self._store)
        if not self._store.prune:
            return upserted
        # The users of both sides meet by bucket, so that no worker needs them all.
        sides = {
            "kept": profiles | "Kept" >> each_batch(_kept_users),
            "stored": self._exchange
            | "Stored" >> beam.FlatMap(_stored_users, self._store).with_output_types(pa.RecordBatch),
        }
        buckets = sides | SumByBucket(UserSumming(), self._period | "As of" >> beam.Map(_as_of_label))
        pruned = buckets | "Prune" >> beam.Map(_prune, self._store)
        return (upserted, pruned) | "All" >> beam.Flatten()


def _upsert(profiles: Any, store: ProfileStore) -> Any:
    as_of = label_of(profiles, AsOf) or AsOf()
    return store.upsert(profiles, as_of.time, as_of.current_until)


def _kept_users(profiles: Any) -> Any:
    return labelled(users_batch(profiles["user"], are_kept=True), [Origin.of(profiles), Exchange.of(profiles)])


def _stored_users(exchange: Any, store: ProfileStore) -> Iterator[Any]:
    for number, users in enumerate(store.users()):
        yield labelled(users_batch(users, are_kept=False), [Origin(number), exchange])


def _as_of_label(totals: Any) -> Any:
    return (totals[Period].as_of,)


def _prune(users: Any, store: ProfileStore) -> Any:
    return store.remove(gone_users(users), (label_of(users, AsOf) or AsOf()).current_until)
