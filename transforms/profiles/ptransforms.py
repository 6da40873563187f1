"""BuildProfiles, and the other steps of a job that concern users."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.batches import Origin
from beam_pipeline.transforms.core.ptransforms import BatchingFn, GatherFn, SumMetrics, type_in_kind
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.profiles.counts import Counts, buckets_of, merge
from beam_pipeline.transforms.profiles.database import ProfileStore
from beam_pipeline.transforms.profiles.exchange import Exchange, receive
from beam_pipeline.transforms.profiles.privacy import UserHasher
from beam_pipeline.transforms.profiles.profile import Profile, Thresholds, profile_batch, profiles_in
from beam_pipeline.transforms.profiles.remapping import Remapper
from beam_pipeline.transforms.profiles.usage import UsageCounter, usage_batch, usage_of
from beam_pipeline.transforms.profiles.window import Period
from beam_pipeline.transforms.records.times import TimeParser

# Holding more sums would find more repeats, and so send less, but it takes more memory.
_SUMS_HELD = 600_000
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
        self._history: tuple[Any, ...] | None = None

    def with_history(self, earlier: beam.PCollection, rules: beam.PCollection, time_parser: TimeParser) -> Self:
        """For a job, whose `rules` are one `(exchange, window)`. It counts by day, and adds `earlier` counts.

        It then gives `(profiles, counts, period)`.
        """
        self._history = earlier, beam.pvalue.AsSingleton(rules), time_parser
        return self

    def expand(self, tagged: beam.PCollection) -> Any:
        if tagged.windowing.windowfn.is_merging():
            by_user = tagged | beam.FlatMap(_keyed_by_user).with_output_types(tuple[str, Any]) | beam.GroupByKey()
            return _SessionProfilesFn(self._thresholds).applied_to(by_user, Profile)
        batches = GatherFn(lambda element: (usage_of(element), 0), usage_batch).applied_to(tagged, pa.RecordBatch)
        earlier, rules, time_parser = self._history or (None, (Exchange(), None), None)
        partials = {"counts": batches | "Count" >> beam.ParDo(_CountFn(time_parser)).with_output_types(pa.RecordBatch)}
        partials |= {} if earlier is None else {"earlier counts": earlier}
        sent = _from_each(partials, "Send", lambda: beam.FlatMap(_sent, rules).with_output_types(tuple[int, Any]))
        counts = sent | "By user" >> beam.GroupByKey() | "Merge" >> beam.Map(_merged).with_output_types(pa.RecordBatch)
        to_profiles = beam.FlatMap(_profiles, self._thresholds, rules).with_output_types(type_in_kind(tagged, Profile))
        profiles = counts | "Profile" >> to_profiles
        if earlier is None:
            return profiles
        periods = _from_each(partials, "Period of", lambda: beam.Map(_period, rules))
        return profiles, counts, periods | "Period" >> beam.CombineGlobally(SumMetrics())


def _from_each(collections: dict[str, beam.PCollection], verb: str, new_step: Callable[[], Any]) -> beam.PCollection:
    """The step comes before the Flatten, so that runners fuse it with each branch."""
    first, *others = (one | f"{verb} {name}" >> new_step() for name, one in collections.items())
    return (first, *others) | f"{verb} all" >> beam.Flatten() if others else first


class _CountFn(beam.DoFn):
    def __init__(self, time_parser: TimeParser | None) -> None:
        self._time_parser = time_parser

    def start_bundle(self) -> None:
        self._held: dict[Any, tuple[UsageCounter, Any, bool]] = {}
        self._rows = 0

    def process(self, batch: Any, place: Any = beam.DoFn.WindowedValueParam) -> Any:
        if (windows := tuple(place.windows)) not in self._held:
            self._held[windows] = UsageCounter(self._time_parser), place.with_value(None), Origin.of(batch).gathered
        before = len(counter := self._held[windows][0])
        counter.add(batch)
        self._rows += len(counter) - before
        return self.finish_bundle() if self._rows >= _SUMS_HELD else None

    def finish_bundle(self) -> Any:
        held, self._held, self._rows = self._held, {}, 0
        return [
            place.with_value(Origin(gathered=gathered).stamp(counter.counts().to_batch()))
            for counter, place, gathered in held.values()
        ]


def _sent(counts: Any, rules: Any) -> Iterable[Any]:
    return rules[0].send(counts)  # type: ignore[no-any-return]


def _period(counts: Any, rules: Any) -> Any:
    return Period.of(Counts.from_batch(counts), rules[1])


def _merged(bucket: tuple[int, Iterable[Any]]) -> Any:
    gathered = False

    def partials() -> Iterator[Counts]:
        nonlocal gathered
        for batch in map(receive, bucket[1]):
            gathered |= Origin.of(batch).gathered
            yield Counts.from_batch(batch)

    total = merge(partials())
    return Origin(bucket[0], gathered=gathered).stamp(total.to_batch())


def _profiles(counts: Any, thresholds: Thresholds, rules: Any) -> Iterator[Any]:
    origin, counted, window = Origin.of(counts), Counts.from_batch(counts), rules[1]
    profiles = profile_batch(window.applied_to(counted) if window else counted, thresholds)
    for start in range(0, len(profiles), _PROFILES_PER_BATCH):
        some = profiles.slice(start, _PROFILES_PER_BATCH)
        yield from profiles_in(some) if origin.gathered else [origin._replace(sequence=start).stamp(some)]


def _keyed_by_user(element: Any) -> Iterator[Any]:
    """Windows merge within a key. With buckets as keys, one user's records would join another's sessions."""
    if isinstance(element, pa.RecordBatch):
        raise PipelineError("Sessions need single records, as a batch has no timestamp. Leave `batched` out.")
    user, time, matches = usage_of(element)
    if user:
        yield user, (time, matches)


class _SessionProfilesFn(BatchingFn):
    """Profiles many sessions as one batch, in which each session passes for a user."""

    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds

    def prepare(self, element: Any) -> tuple[Any, int]:
        usages = list(element[1])
        return (element[0], usages), 30 * len(usages)

    def on_singles(self, held: list[Any], places: list[Any], side_input: Any) -> Iterator[Any]:
        batch = usage_batch([(str(index), *usage) for index, (_, usages) in enumerate(held) for usage in usages])
        (counter := UsageCounter(None)).add(batch)
        for profile in profiles_in(profile_batch(counter.counts(), self._thresholds)):
            yield places[int(profile.user)].with_value(profile._replace(user=held[int(profile.user)][0]))


class HashUsersFn(beam.DoFn):
    def __init__(self, key_reference: str) -> None:
        self._key_reference = key_reference

    def setup(self) -> None:
        self._hasher = UserHasher(self._key_reference)

    def process(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        yield batch.set_column(batch.schema.names.index("user"), "user", self._hasher.hash_all(batch["user"]))


class ReadStateFn(beam.DoFn):
    """From a numbered group of `StatePart`s to batches of counts. Given a lexicon, it remaps them to that."""

    def setup(self) -> None:
        self._remapper: Remapper | None = None

    def process(self, numbered: Any, lexicon: Any) -> Iterator[pa.RecordBatch]:
        if lexicon is not None and not self._remapper:
            self._remapper = Remapper(lexicon)
        for counts in (counts for part in numbered[1] for counts in part.counts()):
            yield (counts.with_sets(self._remapper.remapped(counts.sets)) if self._remapper else counts).to_batch()


class StoreProfiles(beam.PTransform):
    """Writes a job's batches of profiles to MongoDB, and gives metrics.

    It waits for `passed`, so that a run with too many rejects writes nothing.
    """

    def __init__(self, store: ProfileStore, rules: Any, period: Any, passed: Any) -> None:
        super().__init__()
        self._store, self._rules, self._period, self._passed = store, rules, period, passed

    def expand(self, profiles: beam.PCollection) -> beam.PCollection:
        store, single = self._store, beam.pvalue.AsSingleton
        waited = single(self._period), single(self._passed)
        metrics = profiles | "Upsert" >> beam.Map(
            lambda batch, totals, _: store.upsert(batch, totals[Period].newest), *waited
        )
        if not store.prune:
            return metrics
        # The users of both sides meet by bucket, so that no worker needs them all.
        kept = profiles | "Kept" >> beam.Map(
            lambda batch: (Origin.of(batch).part, (True, pa.concat_arrays([batch["user"]])))
        )
        stored = self._rules | "Stored" >> beam.FlatMap(_stored_users, store)
        kept.element_type = stored.element_type = beam.typehints.KV[int, Any]
        sides = (kept, stored) | beam.Flatten() | beam.GroupByKey()
        return (metrics, sides | "Prune" >> beam.Map(_pruned, store, *waited)) | "All" >> beam.Flatten()


def _stored_users(rules: Any, store: ProfileStore) -> Iterator[Any]:
    for users in store.users():
        buckets = buckets_of(users, rules[0].buckets)
        yield from ((bucket, (False, users.filter(buckets == bucket))) for bucket in set(buckets.tolist()))


def _pruned(bucket: Any, store: ProfileStore, totals: Any, passed: Any) -> Any:
    sides = list(bucket[1])
    kept, stored = (
        pa.chunked_array([users for side, users in sides if side is wanted], pa.string()) for wanted in (True, False)
    )
    return store.remove(
        stored.filter(pc.invert(pc.is_in(stored, kept.combine_chunks()))).to_pylist(), totals[Period].newest
    )
