"""A folder with a file for each name that Java may give a time zone. An ORC file names the zone of its writer."""

import contextlib
import functools
import os
import struct
import tempfile
import zlib
from importlib import resources
from pathlib import Path

from beam_pipeline.transforms.storage.staging import private_folder

# These are java.time.ZoneId.SHORT_IDS, but for the three that tzdata has itself.
_SHORT_NAMES = {
    "ACT": "Australia/Darwin",
    "AET": "Australia/Sydney",
    "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo",
    "AST": "America/Anchorage",
    "BET": "America/Sao_Paulo",
    "BST": "Asia/Dhaka",
    "CAT": "Africa/Harare",
    "CNT": "America/St_Johns",
    "CST": "America/Chicago",
    "CTT": "Asia/Shanghai",
    "EAT": "Africa/Addis_Ababa",
    "ECT": "Europe/Paris",
    "IET": "America/Indiana/Indianapolis",
    "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo",
    "MIT": "Pacific/Apia",
    "NET": "Asia/Yerevan",
    "NST": "Pacific/Auckland",
    "PLT": "Asia/Karachi",
    "PNT": "America/Phoenix",
    "PRT": "America/Puerto_Rico",
    "PST": "America/Los_Angeles",
    "SST": "Pacific/Guadalcanal",
    "VST": "Asia/Ho_Chi_Minh",
}
_OFFSET_MINUTES = range(0, 18 * 60 + 1, 15)


@functools.cache
def zone_folder() -> str:
    """The first process on a machine makes the folder, for each place where tzdata is installed."""
    zones = Path(str(resources.files("tzdata") / "zoneinfo"))
    folder = private_folder() / f"zones-{zlib.crc32(bytes(zones)):08x}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            draft = Path(temporary, "zones")
            draft.mkdir()
            for name, zone in ({name: name for name in os.listdir(zones)} | _SHORT_NAMES).items():
                (draft / name).symlink_to(zones / zone)
            for minutes in _OFFSET_MINUTES:
                for sign, seconds in (("+", 60 * minutes), ("-", -60 * minutes)):
                    (draft / f"GMT{sign}{minutes // 60:02}:{minutes % 60:02}").write_bytes(_fixed_zone(seconds))
            with contextlib.suppress(OSError):  # Another process was quicker.
                draft.rename(folder)
    return str(folder)


def _fixed_zone(offset_seconds: int) -> bytes:
    """Gives a file in version 1 of the format of RFC 8536, with no transitions and one kind of local time."""
    abbreviation = b"GMT\0"
    header = b"TZif" + bytes(16) + struct.pack(">6I", 0, 0, 0, 0, 1, len(abbreviation))
    return header + struct.pack(">iBB", offset_seconds, 0, 0) + abbreviation
