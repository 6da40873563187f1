"""Opening a member of a zip archive or of a workbook."""

import zipfile
from typing import IO

from beam_pipeline.transforms.errors import PipelineError

# The methods of the zip specification that Python may lack. Any other number is damage.
_METHODS = {1: "Shrink", 6: "Implode", 9: "Deflate64", 10: "PKWARE's Implode", 16: "CMPSC", 18: "TERSE", 19: "LZ77"}
_METHODS |= dict.fromkeys(range(2, 6), "Reduce") | dict.fromkeys((20, 93), "Zstandard")
_METHODS |= {94: "MP3", 95: "XZ", 96: "JPEG", 97: "WavPack", 98: "PPMd"}


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: str) -> IO[bytes]:
    try:
        return archive.open(member)
    except NotImplementedError:
        if member.compress_type not in _METHODS:
            raise
        raise PipelineError(
            f"{path} is compressed with {_METHODS[member.compress_type]}, which Python's zip library cannot read. "
            "Unpack it with 7-Zip, or pack it again with Deflate."
        ) from None
