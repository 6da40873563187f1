"""Makes the sample's log: a fortnight of a cloud drive, with made-up users and release groups."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from urllib.parse import quote

import opencc

from beam_pipeline import sample
from beam_pipeline.sample.planted import PlantedUser, Planter
from beam_pipeline.transforms.keywords.source import KeywordSource

_ROWS, _USERS, _DAYS = 4000, 160, 14
_PLANTED = dict.fromkeys(["fan", "personal", "follower", "photos", "retries", "casual", "moved", "library"], 1)
# Left out of the table, for suggestions.tsv to find.
_UNLISTED = {"综艺": ["脱口秀大会", "乐队的夏天"], "韩剧": ["黑暗荣耀", "机智的医生生活"], "国产剧": ["漫长的季节"]}
_NEVER_WATCHED = {"晓松奇谈", "浪漫满屋", "2046"}
_RELEASES = (
    "{title}.E{episode:02}.720p.HDTV.x264.mkv",
    "[青石字幕组] {title} - {episode:02} [1080p][简繁内封].mkv",
    "{title}第{episode}集.高清国语中字.mp4",
    "【晚风压制】{title}{episode:02}.rmvb",
    "{title}.S01E{episode:02}.WEB-DL.1080p.mp4",
    "{title}/{episode:02}.mp4",
)
_OTHER_FILES = (
    "照片/IMG_{number}.jpg",
    "文档/{number}.xlsx",
    "文档/{topic}{number}.docx",
    "下载/{number}.zip",
    "文档/{topic}{number}.pdf",
)
_TOPICS = ["周报", "发票", "情侣行李箱订单", "好好学习天天向上", "病毒潜伏期说明", "课程笔记"]


def log_lines() -> list[str]:
    chance = random.Random(7)
    traditional = opencc.OpenCC("s2t").convert
    names = {category: list(titles) for category, titles in _UNLISTED.items()}
    for keyword in KeywordSource.of(sample.KEYWORDS).snapshot():
        if keyword.category and keyword.keyword not in _NEVER_WATCHED:
            names.setdefault(keyword.category, []).append(keyword.keyword)
    categories = sorted(names, key=lambda category: -len(names[category]))
    weights = [len(names[category]) ** 1.5 for category in categories]
    tastes = [(chance.choices(categories, weights, k=2), chance.betavariate(1.2, 1.4)) for _ in range(_USERS)]
    moments = sorted(chance.triangular(0, _DAYS, 3) for _ in range(_ROWS))
    lines = []
    for moment in moments:
        user = chance.randrange(_USERS)
        favourites, appetite = tastes[user]
        if chance.random() < appetite:
            title = chance.choice(names[chance.choice([favourites[0], *favourites])])
            title = title.replace(" ", ".") if chance.random() > 0.08 else chance.choice((traditional, quote))(title)
            path = "视频/" + chance.choice(_RELEASES).format(title=title, episode=chance.randint(1, 20))
        else:
            path = chance.choice(_OTHER_FILES).format(number=chance.randint(1000, 9999), topic=chance.choice(_TOPICS))
        lines.append(f"{datetime(2026, 10, 1) + timedelta(days=moment):%Y-%m-%d %H:%M:%S}\tu{user:04}\t/{path}")
    listed = {name: [title for title in names[name] if title not in _UNLISTED[name]] for name in ("综艺", "韩剧")}
    for planted in Planter(7, listed, _DAYS).users(_PLANTED):
        lines += planted_lines(planted, chance)
    return ["time\tuser\ttext", *sorted(lines, key=lambda line: line.partition("\t")[0])]


def planted_lines(user: PlantedUser, chance: random.Random) -> Iterator[str]:
    for day, title, episode in user.touches:
        path = f"照片/IMG_{chance.randint(1000, 9999)}.jpg"
        if title:
            path = "视频/" + _RELEASES[0].format(title=title.replace(" ", "."), episode=episode)
        yield f"{datetime(2026, 10, 1) + timedelta(day + chance.random()):%Y-%m-%d %H:%M:%S}\t{user.name}\t/{path}"


if __name__ == "__main__":
    sample.LOG.write_text("\n".join([*log_lines(), ""]), encoding="utf-8")
