"""The words that say which records a figure is of."""

from typing import Any, NamedTuple

from beam_pipeline.report.timeline import without_strays


class Captions(NamedTuple):
    read: str  # Of the records that were read, whether they could be tagged or not.
    records: str
    users: str
    strays: list[str]  # The first and last day of all, if a caption leaves one out.


def captions_of(summary: dict[str, Any], statistics: dict[str, Any]) -> Captions:
    limits = _limits(summary, statistics)
    days = statistics["days"]
    counted_days = (statistics["counted"] or {}).get("days") or days
    records_period = without_strays(statistics["records_period"], days)
    profiles_period = without_strays(statistics["profiles_period"], counted_days)
    ends = [*statistics["records_period"], *statistics["profiles_period"]]
    strays = [] if ends == [*records_period, *profiles_period] else [min(ends), max(ends)]

    whole = "This run's input" if statistics["is_merged"] else "All records"
    chosen = f"This run's records {limits}" if statistics["is_merged"] else f"Records {limits}"
    records = chosen if limits else _dated(whole, records_period)
    users = "All the merged results" if statistics["is_merged"] else chosen if limits else whole
    if statistics["window"]:
        users += f", in the window {period(statistics['window'])}"
    elif statistics["is_merged"] or not limits:
        users = _dated(users, profiles_period)
    return Captions("Inside the period or not" if limits else records, records, users, strays)


def period(ends: list[str]) -> str:
    return " to ".join(dict.fromkeys(ends))


def _dated(caption: str, ends: list[str]) -> str:
    return f"{caption}, {period(ends)}" if ends else caption


def _limits(summary: dict[str, Any], statistics: dict[str, Any]) -> str:
    """Earlier releases did not keep `since` and `until`, but they counted what those left out."""
    words = {"since": "from", "until": "before"}
    stated = " and ".join(f"{word} {statistics[name]}" for name, word in words.items() if statistics[name])
    return stated or ("inside the chosen period" if summary["records_outside_period"] else "")
