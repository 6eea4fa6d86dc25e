"""Inspect's `.eval` files: a zip archive with a header and one member for each sample."""

import copy
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from llmcontract.errors import LogError
from llmcontract.traces.decoding import MAX_RECORD_BYTES, decode, too_large
from llmcontract.traces.files import check_expansion
from llmcontract.traces.framing import Piece
from llmcontract.traces.values import json_text, scalars

_ZSTANDARD = 93
_SAMPLE = re.compile(r"samples/(.*)_epoch_(\d{1,9})\.json", re.DOTALL)


def pieces_in(stream: IO[bytes]) -> Iterator[Piece]:
    """The samples in Inspect's own order: by epoch, then by id."""
    try:
        with zipfile.ZipFile(stream) as archive:
            members = {member.filename: member for member in archive.infolist()}  # a retried sample is added again
            head = members.get("header.json") or members.get("_journal/start.json")
            if head is None:
                raise LogError("this zip archive is not an Inspect log; unpack it first")
            check_expansion(sum(member.file_size for member in members.values()), stream.seek(0, 2))
            log = decode(_read(archive, head))
            about = scalars(log.get("eval") if isinstance(log, dict) else None)
            header = f'{{"eval":{json_text(about)},"samples":'.encode(errors="replace")
            names = [match for name in members if (match := _SAMPLE.fullmatch(name))]
            for name in sorted(
                names, key=lambda name: (int(name[2]), name[1].zfill(20) if name[1].isdigit() else name[1])
            ):
                yield Piece(_read(archive, members[name[0]]), 1, name[0], False, header)
    except (zipfile.BadZipFile, RuntimeError, ValueError, OverflowError) as error:
        raise LogError(f"the zip archive cannot be read: {error}") from None


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """At most the size that the member declares, and by methods whose output can be bounded."""
    if member.file_size > MAX_RECORD_BYTES:
        raise LogError(f"{member.filename}: {too_large()}")
    if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with archive.open(member) as file:
            return file.read(member.file_size)
    if member.compress_type != _ZSTANDARD:
        raise LogError(f"{member.filename} is compressed by a method that Inspect does not use")
    import zstandard  # `zipfile` has it only from Python 3.14, and there without a bound

    stored = copy.copy(member)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC  # it is of the unpacked bytes
    try:
        with archive.open(stored) as file:
            data = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True).read(member.file_size)
    except zstandard.ZstdError as error:
        raise zipfile.BadZipFile(error) from None
    if zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile(f"{member.filename} fails its checksum")
    return data
