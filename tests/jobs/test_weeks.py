"""Random weeks in the life of some logs. After each event, the profiles are those of a few lines of plain Python."""

import gzip
import random
from collections import Counter, defaultdict
from datetime import date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from beam_pipeline.transforms.results.forget import Forgetter
from tests.support.running import in_process, rows, write

CATEGORIES = {"跑男": "综艺", "太阳的后裔": "韩剧", "来自星星的你": "韩剧"}
ZONES = ["Asia/Shanghai", "America/New_York", "Pacific/Auckland", "UTC"]
FIRST_DAY = date(2026, 10, 29)  # New York's clocks change in this week.
LEAVER = "7"  # The user who is forgotten. The folder of the live log has the same name.
LIVE = Path("logs/7/live.tsv")


def expected_profiles(lines, zone, first_day, end_day):
    records = Counter()
    tagged = defaultdict(Counter)
    for user, moment, text in (line.split("\t") for line in lines):
        if first_day <= datetime.fromisoformat(moment).astimezone(zone).date() < end_day:
            records[user] += 1
            tagged[user].update({category for keyword, category in CATEGORIES.items() if keyword in text})
    return {user: (records[user], dict(tagged[user])) for user in records if tagged[user]}


def in_short(profiles):
    return {
        row["user"]: (row["records"], {one["category"]: one["records"] for one in row["categories"]})
        for row in profiles
    }


class Week:
    """One source has a log and a result for each day. Another has a live log, whose results form a chain."""

    def __init__(self, seed, mongo):
        self.chance = random.Random(seed)
        self.zone = ZoneInfo(ZONES[seed % len(ZONES)])
        self.mongo = mongo
        self.today = FIRST_DAY
        self.days = {}
        self.live = ""
        self.unwritten = ""  # The rest of the live log's last line.
        self.rotated = []
        self.chain = []
        self.forgotten = set()

    def line(self, day, user=None, minute=None):
        user = user or f"u{self.chance.randrange(5)}"
        moment = datetime.combine(day, time(), self.zone) + timedelta(minutes=minute or self.chance.randrange(1400))
        name = self.chance.choice([*CATEGORIES, "报告"])
        return f"{user}\t{moment.isoformat()}\t/{self.chance.getrandbits(40):x}/{name}.mp4\n"

    def lines(self, day):
        return "".join(self.line(day) for _ in range(self.chance.randint(8, 60)))

    def window(self, days_back=0):
        """Gives the flags of a window, and its first day and its end."""
        length = self.chance.randint(1, 4)
        end = self.today + timedelta(1 - days_back)
        until = self.chance.choice([end, datetime.combine(end, time(), self.zone).isoformat()])
        return [f"--window={length}d", f"--until={until}"], end - timedelta(length), end

    def tag(self, *flags):
        fields = ["--user_field=1", "--time_field=2", "--text_field=3", f"--timezone={self.zone}"]
        in_process("--keywords=k.tsv", *fields, "--overwrite", *flags)

    def tag_day(self, day, text):
        self.days[day] = text
        write(f"logs/{day}/a.tsv", text)
        if self.chance.random() < 0.5:
            lines = text.splitlines(keepends=True)
            write(f"logs/{day}/early.tsv.gz", gzip.compress("".join(lines[: len(lines) // 2]).encode()))
        else:
            Path(f"logs/{day}/early.tsv.gz").unlink(missing_ok=True)
        self.tag(f"--input=logs/{day}", f"--output=days/{day}")

    def begin_day(self):
        self.today += timedelta(self.chance.randint(1, 2))
        newest = self.line(self.today, None if self.forgotten else LEAVER, minute=1430)
        self.tag_day(self.today, self.lines(self.today) + newest)

    def correct_today(self):
        """The newest record goes."""
        self.tag_day(self.today, self.lines(self.today))

    def correct_any_day(self):
        day = self.chance.choice(list(self.days))
        self.tag_day(day, self.lines(day))

    def grow(self):
        """The live log is left in the middle of a line's text, and is read with a window that ends too early."""
        last = self.line(self.today)
        cut = self.chance.randrange(last.index("/") + 1, last.index(".mp4"))
        self.live += self.unwritten + self.lines(self.today) + last[:cut]
        self.unwritten = last[cut:]
        write(LIVE, self.live)
        copies = [f"--input={write('logs/copy.tsv', self.live)}"] * (self.chance.random() < 0.5)
        earlier = [f"--merge_with={folder}" for folder in self.chain[-1:]]
        self.chain.append(f"chain/{len(self.chain)}")
        flags, *window = self.window(days_back=1)
        self.tag(f"--input={LIVE.parent}", *copies, *earlier, *flags, f"--output={self.chain[-1]}")
        assert in_short(rows("profiles", self.chain[-1])) == self.expected([*self.rotated, self.live], window)

    def rotate(self):
        if self.live:
            self.rotated.append(self.live + self.unwritten)
            write(f"{LIVE.parent}/old{len(self.rotated)}.tsv", self.rotated[-1])
            self.live = self.unwritten = ""
        self.grow()

    def forget(self):
        self.forgotten.add(LEAVER)
        for folder in [*Path("days").iterdir(), *map(Path, self.chain[-1:])]:
            Forgetter(str(folder.absolute()), [LEAVER], [LEAVER]).forget()

    def expected(self, logs, window):
        lines = [line for log in logs for line in log.splitlines() if line.split("\t")[0] not in self.forgotten]
        return expected_profiles(lines, self.zone, *window)

    def check(self, has_window):
        flags, *window = self.window() if has_window else ([], date.min, date.max)
        results = [f"--merge_with={folder}" for folder in ["days/*", *self.chain[-1:]]]
        store = [f"--profiles_to={self.mongo.uri('writer')}", "--profiles_prune"]
        in_process(*results, *flags, *store, "--output=current", "--overwrite")
        expected = self.expected([*self.days.values(), *self.rotated, self.live], window)
        assert in_short(rows("profiles", "current")) == expected
        assert in_short(self.mongo.db.user_profile.find()) == expected


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 24))])
def test_a_random_week(here, mongo, seed):
    week = Week(seed, mongo)
    events = [week.grow, week.grow, week.rotate, week.correct_today, week.correct_any_day, week.forget]
    week.chance.shuffle(events)
    for number, event in enumerate(events):
        if number % 2 == 0:
            week.begin_day()
        if number == 0 or event in (week.correct_today, week.forget):
            week.check(has_window=True)  # MongoDB gets the newest record, before the event takes it away.
        event()
        week.check(has_window=week.chance.random() < 0.6)
