"""`diff`."""

import contextlib
from collections import Counter
from itertools import chain

from beam_pipeline.cli.beam_flags import apply_beam_flags
from beam_pipeline.cli.parser import Call
from beam_pipeline.cli.tables import print_table
from beam_pipeline.jobs.tag.questions.changes import changes_between, tsv_lines
from beam_pipeline.jobs.tag.questions.result import Result, Show
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import notices
from beam_pipeline.transforms.errors import PipelineError

_TITLES_SHOWN = 10


def print_diff(call: Call) -> None:
    apply_beam_flags(call)
    flags = call.flags
    if len(flags.results) != 2:
        raise FlagError("Give two results: diff OLD NEW.")
    old, new = map(Result, flags.results)
    output = flags.output and storage.absolute(flags.output)
    if output and output.startswith((f"{old.folder}/", f"{new.folder}/")):
        raise FlagError("--output is inside one of the results. Choose a file outside them.")
    if output and storage.exists(output) and not flags.overwrite:
        raise PipelineError(f"{output} exists. Add --overwrite to replace it.")
    if old.state and new.state:
        if old.state.manifest.user_key != new.state.manifest.user_key:
            raise PipelineError("These results' users cannot be compared. Make both with the same --hash_users.")
        _print_labels(old, new, output)
    else:
        lack = f"{(new if old.state else old).folder} has no profiles, as it was made without --user_field"
        if output:
            raise PipelineError(f"{lack}. Leave --output out, to compare only the titles.")
        notices.tell(f"Note: {lack}. Labels are not compared.")
    before, after = old.titles(), new.titles()
    if before is not None and after is not None:
        _print_titles(before, after)


def _print_labels(old: Result, new: Result, output: str | None) -> None:
    counts: dict[str, Counter[str]] = {"gained": Counter(), "lost": Counter()}
    batches = changes_between(old.labels(), new.labels())
    first = next(batches, None)  # Both results are read by now, so a damaged one leaves the file as it was.
    with storage.create_file(output) if output else contextlib.nullcontext() as file:
        if file:
            file.write(b"user\tlabel\tchange\n")
        for batch in chain([first], batches) if first else []:
            for _, label, change in batch:
                counts[change][label] += 1
            if file:
                file.write(tsv_lines(batch))
    gained, lost = counts.values()
    print(f"Users gained {gained.total():,} label(s), and lost {lost.total():,}.")
    labels = {*old.statistics["labels"], *new.statistics["labels"], *gained, *lost}
    ordered = sorted(labels, key=lambda label: (-gained[label] - lost[label], label))
    print_table(["Label", "Gained", "Lost"], [(label, gained[label], lost[label]) for label in ordered])


def _print_titles(before: Counter[Show], after: Counter[Show]) -> None:
    if before == after:
        print("\nNo title rose or fell.")
    for heading, moved in (("Titles that rose", after - before), ("Titles that fell", before - after)):
        shows = sorted(moved, key=lambda show: (-moved[show], show))[:_TITLES_SHOWN]
        rows = [(*show, before[show], after[show], f"{after[show] - before[show]:+,}") for show in shows]
        print_table([heading, "Category", "Old records", "New records", "Change"], rows, names=2)
