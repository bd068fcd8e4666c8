"""Carry a source's tags, chapters and cover art into the places that an output has for them."""

import base64
import re
import struct
from collections.abc import Mapping
from typing import Any

OGG_MUXERS = ("ogg", "oga", "ogv", "opus", "spx")
MP4_MUXERS = ("mp4", "mov", "ipod", "3gp", "3g2", "f4v")
_HAVE_CHAPTERS = (*OGG_MUXERS, *MP4_MUXERS, "matroska", "webm", "mp3", "flac", "asf", "aiff", "nut")
_OF_THE_OLD_ENCODING = re.compile(
    r"encoder|itunsmpb|duration|bps|number_of_\w+|_statistics_\w+|(major|compatible)_brands?|"
    r"minor_version|id3v2_priv\..*timestamp|sample_\w+|channel_count",
    re.IGNORECASE,
)
_FRONT_COVER = 3  # FLAC's and ID3's number for that kind of picture


def lasting(tags: Mapping[str, str]) -> dict[str, str]:
    """Leave out the tags that describe the source's encoding."""
    return {k: v for k, v in tags.items() if not _OF_THE_OLD_ENCODING.fullmatch(k.split("-")[0])}


def file_tags(container: Any) -> dict[str, str]:
    """Return the tags of a whole file, which Ogg keeps in its stream."""
    own = container.streams.audio[0].metadata if container.format.name == "ogg" else {}
    return lasting({**own, **container.metadata})


def muxer_options(muxer: str, suffix: str, tags: Mapping[str, str], art: bool) -> dict[str, str]:
    """Return the options without which a muxer would drop tags, or write another kind of file."""
    if muxer == "wav":
        rf64 = "always" if suffix == ".rf64" else "auto"
        return {"rf64": rf64, "write_bext": str(int("time_reference" in tags))}
    if muxer in ("aiff", "adts"):
        return {"write_id3v2": str(int(bool(tags) or art))}
    if muxer == "mpegts":
        return {"mpegts_m2ts_mode": str(int(suffix in (".mts", ".m2ts")))}
    # Only so does MP4's muxer keep Dolby Vision's and 360-degree video's descriptions.
    options = {"strict": "unofficial"} if muxer in MP4_MUXERS else {}
    if muxer == "mp4" and suffix in (".m4a", ".m4b", ".m4v"):
        options["brand"] = f"{suffix[1:].upper()} "
    if muxer in MP4_MUXERS and not art and any(key.startswith("com.") for key in tags):
        options["movflags"] = "use_metadata_tags"  # A phone's own tags, in place of iTunes's.
    return options


def picture_comment(picture: bytes, mime: str) -> dict[str, str]:
    """Return cover art as Ogg keeps it: FLAC's picture block, in Base64, in a comment."""
    block = struct.pack(
        f">II{len(mime)}s20xI", _FRONT_COVER, len(mime), mime.encode(), len(picture)
    )
    return {"METADATA_BLOCK_PICTURE": base64.b64encode(block + picture).decode()}


def copy_chapters(container: Any, output: Any) -> bool:
    """Give the output the source's chapters. Return whether it has a place for them."""
    if not (chapters := container.chapters()):
        return True
    if output.format.name not in ("flac", *OGG_MUXERS):
        output.set_chapters(chapters)
        return output.format.name in _HAVE_CHAPTERS
    for number, chapter in enumerate(chapters):  # as comments, which FFmpeg reads in both
        seconds, milliseconds = divmod(
            round(1000 * chapter["start"] * float(chapter["time_base"])), 1000
        )
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"
        output.metadata[f"CHAPTER{number:03}"] = clock
        if title := chapter["metadata"].get("title"):
            output.metadata[f"CHAPTER{number:03}NAME"] = title
    return True
