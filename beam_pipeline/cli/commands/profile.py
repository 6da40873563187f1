"""`profile`."""

from collections import defaultdict

from beam_pipeline.cli.beam_flags import apply_beam_flags
from beam_pipeline.cli.commands.users import check_key
from beam_pipeline.cli.output import printable
from beam_pipeline.cli.parser import Call
from beam_pipeline.cli.settings import as_wrong_call
from beam_pipeline.cli.tables import print_table
from beam_pipeline.jobs.tag.questions.result import Result
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms.core import notices
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.profiles.counts import Counts, as_times
from beam_pipeline.transforms.profiles.keyword_sets import FIELDS
from beam_pipeline.transforms.profiles.privacy import UserHasher
from beam_pipeline.transforms.profiles.profile import CategoryProfile, Thresholds, profile_batch, profiles_in
from beam_pipeline.transforms.records.times import TimeParser, date_of
from beam_pipeline.transforms.records.users import spellings_of
from beam_pipeline.transforms.storage.secrets import check_reference

_Title = tuple[str, int, str, str]  # Its name, its records, and its first and last day.


def print_profile(call: Call) -> None:
    apply_beam_flags(call)
    flags = call.flags
    if len(flags.result_and_user) != 2:
        raise FlagError("Give a result and one user: profile DIR USER.")
    with as_wrong_call():
        key = flags.hash_users and check_reference(flags.hash_users, "--hash_users")
    folder, user = flags.result_and_user
    result = Result(folder)
    if not result.state:
        raise PipelineError(f"{result.folder} has no profiles. Only a tag run with --user_field has them.")
    hasher = UserHasher(key) if key else None
    check_key(result.state, hasher, [user])
    spellings = spellings_of(user, sorted(result.state.decimal_endings()))
    by_spelling = {spelling: _counts_of(result, spelling, hasher) for spelling in spellings}
    found = [spelling for spelling, counts in by_spelling.items() if len(counts)]
    if not found:
        raise PipelineError(f"{result.folder} has no record of the user {user!r}. Check the spelling.")
    if len(found) > 1:
        mend = "Tag its logs again" if result.state.manifest.user_key else "Give it to --merge_with"
        notices.tell(f"Note: this result counts {found[0]} and {found[1]} apart. {mend} to make them one user.")
    for spelling in found:
        if spelling != found[0]:
            print()
        _print_reasons(result, spelling, by_spelling[spelling])


def _counts_of(result: Result, user: str, hasher: UserHasher | None) -> Counts:
    hashed = result.counts_of(hasher.hash(user)) if hasher else Counts.empty()
    return hashed if len(hashed) else result.counts_of(user)


def _print_reasons(result: Result, user: str, stored: Counts) -> None:
    settings = result.statistics["settings"]
    thresholds = Thresholds(settings["min_titles"], settings["min_share"])
    counts = result.in_window(stored)
    records = _records_in(counts)
    print(f"{printable(user)} has {records:,} record(s).")
    if result.window:
        first, last = result.statistics["window"]
        outside = _records_in(stored) - records
        print(f"The window is {first} to {last}, in {settings['timezone']}. {outside:,} more are outside it.")
    print(
        f"A label needs {thresholds.min_titles} title(s) in as many records, "
        f"and {100 * thresholds.min_share:g}% of the user's records."
    )
    titles = _titles_by_category(counts, settings["timezone"])
    if not titles:
        print("No record that counts was tagged, so the user has no label.")
        return
    if not counts.rows.has_times:
        print("The result has no times. For first and last days, tag with --time_field.")
    (profile,) = profiles_in(profile_batch(counts.by_show(), thresholds))
    for entry in profile.categories:
        verdict = "has the label" if entry.category in profile.labels else _shortfall(entry, thresholds)
        figures = f"{entry.titles:,} title(s), {entry.records:,} record(s), {entry.share:.1%}"
        print(f"\n{printable(entry.category)}: {verdict} ({figures})", end="")
        rows = sorted(titles[entry.category], key=lambda title: -title[1])
        print_table(["  Title", "Records", "First day", "Last day"], [(f"  {row[0]}", *row[1:]) for row in rows])
    print("\nNo record that counts has any other category.")


def _shortfall(entry: CategoryProfile, thresholds: Thresholds) -> str:
    checks = {
        "too few titles": entry.titles < thresholds.min_titles,
        "too few records": entry.records < thresholds.min_titles <= entry.titles,
        "too small a share": entry.share < thresholds.min_share,
    }
    return "lacks the label, with " + " and ".join(reason for reason, applies in checks.items() if applies)


def _records_in(counts: Counts) -> int:
    if not len(counts):
        return 0
    shows = counts.by_show()
    names = shows.sets.take(shows.rows.sets).to_pylist()
    return int(shows.rows.records[names.index(FIELDS)])


def _titles_by_category(counts: Counts, timezone: str) -> dict[str, list[_Title]]:
    titles: defaultdict[str, list[_Title]] = defaultdict(list)
    if not len(counts):
        return titles
    shows = counts.by_show()
    rows = shows.rows.with_times()
    parser = TimeParser(timezone)
    ends = []
    for times in map(as_times, (rows.first, rows.last)):
        days = zip(parser.days(times.fill_null(0)).tolist(), times.is_valid().to_pylist(), strict=True)
        ends.append([date_of(day) if is_known else "-" for day, is_known in days])
    for show, records, first, last in zip(shows.sets.take(rows.sets).to_pylist(), rows.records, *ends, strict=True):
        category, _, title = show.partition(FIELDS)
        if title:
            titles[category].append((title, int(records), first, last))
    return titles
