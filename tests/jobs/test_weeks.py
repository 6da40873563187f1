"""Random weeks in the life of some logs. After each event, an incremental result is that of one plain run."""

import gzip
import random
import shutil
from datetime import date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from beam_pipeline.transforms.profiles.mongo import ProfileStore
from beam_pipeline.transforms.storage import LocalFileSystem
from tests.support.running import files_in, forget, in_process, result, rows, summary, write

NAMES = ["跑男", "太阳的后裔", "来自星星的你", "报告", "云端小镇"]
ZONES = ["Asia/Shanghai", "America/New_York", "Pacific/Auckland", "UTC"]
LEAVER = "leaver"
LIVE = Path("logs/live.tsv")


class Week:
    """One source has a partition for each day, and another has a live log that is rotated."""

    def __init__(self, seed, mongo):
        self.chance = random.Random(seed)
        self.zone = ZoneInfo(ZONES[seed % len(ZONES)])
        self.mongo = mongo
        self.today = date(2026, 10, 29)  # New York's clocks change in this week.
        self.unwritten = b""  # The rest of the live log's last line.
        self.is_forgotten = False
        self.flags = ["--keywords=k.tsv", "--input=logs", "--user_field=1", "--time_field=2", "--text_field=3"]
        self.flags += [f"--timezone={self.zone}", "--max_rejected=100%"]

    def lines(self, day):
        lines = []
        for _ in range(self.chance.randint(8, 60)):
            user = self.chance.choice(["u1", "u2", "u3", "u4", f"r{self.chance.randrange(99)}", "", LEAVER])
            moment = datetime.combine(day, time(), self.zone) + timedelta(minutes=self.chance.randrange(1400))
            when = self.chance.choices([moment.isoformat(), "", "never"], [30, 1, 1])[0]
            lines.append(f"{user}\t{when}\t/{self.chance.getrandbits(40):x}/{self.chance.choice(NAMES)}.mp4\n")
        return "".join(lines).encode()

    def any_partition(self):
        folder = self.chance.choice(sorted(Path("logs").glob("dt=*")))
        return folder, date.fromisoformat(folder.name[3:])

    def begin_day(self):
        self.today += timedelta(self.chance.randint(1, 2))
        for name in "ab":
            write(f"logs/dt={self.today}/{name}.tsv", self.lines(self.today))

    def add_a_late_file(self):
        folder, day = self.any_partition()
        write(folder / "late.tsv.gz", gzip.compress(self.lines(day)))

    def overwrite_a_file(self):
        folder, day = self.any_partition()
        write(folder / "a.tsv", self.lines(day))

    def compact(self):
        parts = sorted(self.any_partition()[0].glob("*.tsv"))
        whole = b"".join(part.read_bytes() for part in parts)
        for part in parts:
            part.unlink()
        write(parts[0].with_name("whole.tsv"), whole)

    def delete_a_day(self):
        self.begin_day()
        shutil.rmtree(min(Path("logs").glob("dt=*")))

    def copy_a_file(self):
        source = self.chance.choice(sorted(Path("logs").glob("*/*.tsv")))
        write("logs/copy.tsv.gz", gzip.compress(source.read_bytes()))

    def grow(self):
        """The live log is left in the middle of a line."""
        more = self.unwritten + self.lines(self.today)
        cut = len(more) - self.chance.randrange(1, 4)
        write(LIVE, (LIVE.read_bytes() if LIVE.exists() else b"") + more[:cut])
        self.unwritten = more[cut:]

    def rotate(self):
        self.grow()
        write(f"logs/live{self.chance.getrandbits(20)}.tsv.gz", gzip.compress(LIVE.read_bytes() + self.unwritten))
        LIVE.unlink()
        self.unwritten = b""
        self.grow()

    def change_the_table(self):
        write("k.tsv", Path("k.tsv").read_text("utf-8") + "云端小镇\t国产剧\n")

    def forget(self):
        self.is_forgotten = True
        for folder in ("out", "plain"):
            forget(folder, LEAVER)

    def update(self, *flags):
        store = f"--profiles_to={self.mongo.uri('writer')}"
        in_process(*self.flags, *flags, store, "--incremental", "--force", "--output=out")

    def be_killed(self, flags):
        """Ends a run after some moves, deletions and writes to MongoDB, and then changes the input again."""
        left = iter(range(self.chance.randrange(9)))

        def deadly(function):
            def call(*arguments):
                outcome = function(*arguments)
                if next(left, None) is None:
                    raise RuntimeError("The run was killed.")
                return outcome

            return call

        with pytest.MonkeyPatch.context() as patch:
            for owner, name in ((LocalFileSystem, "move"), (LocalFileSystem, "delete"), (ProfileStore, "upsert")):
                patch.setattr(owner, name, deadly(getattr(owner, name)))
            try:
                self.update(*flags)
            except RuntimeError as error:
                assert "was killed" in str(error)
        self.overwrite_a_file()

    def check(self, may_use_a_window=True):
        flags = [f"--window={self.chance.randint(1, 4)}d", f"--until={self.today + timedelta(1)}"]
        flags = flags if may_use_a_window and self.chance.random() < 0.5 else []
        if Path("out").exists() and self.chance.random() < 0.4:
            self.be_killed(flags)
        self.update(*flags)
        in_process(*self.flags, *flags, "--output=plain", "--overwrite")
        (totals, datasets), (plain_totals, plain_datasets) = result("out"), result("plain")
        assert datasets == plain_datasets
        if not self.is_forgotten:  # The files that were not read again still count the user's records as tagged.
            assert totals | {"incremental": 0, "notes": 0} == plain_totals | {"incremental": 0, "notes": 0}
            assert files_in("out")["title_hits.tsv"] == files_in("plain")["title_hits.tsv"]
        stored = {one["_id"]: (one["records"], one["labels"]) for one in self.mongo.db.user_profile.find()}
        expected = {one["user"]: (one["records"], one["labels"]) for one in rows("profiles", "plain")}
        if self.is_forgotten:  # Only the command `forget` takes a user out of MongoDB.
            stored.pop(LEAVER, None)
            assert LEAVER not in expected
        assert stored == expected


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 24))])
def test_a_random_week(here, mongo, seed):
    week = Week(seed, mongo)
    events = [week.grow, week.grow, week.rotate, week.add_a_late_file, week.overwrite_a_file, week.compact]
    events += [week.delete_a_day, week.copy_a_file, week.change_the_table, week.forget, week.begin_day]
    week.chance.shuffle(events)
    week.begin_day()
    week.check()
    for event in events:
        event()
        # A new table spares the files before a window, whose totals then differ from a plain run's.
        week.check(may_use_a_window=event != week.change_the_table)
    assert summary()["incremental"]["files_kept"] + summary()["incremental"]["files_read"] > 3
