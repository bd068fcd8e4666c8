"""An output folder's record of what each file was made from, so that a rerun knows what is done."""

import hashlib
import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import torch

from mixmax_sb.enhancer import Enhancer, Job
from mixmax_sb.errors import InputError

_NAME = ".mixmax-sb-{}.jsonl"  # One for each process: appending is not safe across machines.
_DIGITS = 32  # 128 bits of SHA-256
_READ_BYTES = 1 << 20


def _content(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while block := file.read(_READ_BYTES):
            digest.update(block)
    return digest.hexdigest()[:_DIGITS]


def _stamp(path: Path, renamed: bool = False) -> str:
    """What any change to a file changes. A tool can put back its mtime, but not its ctime."""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {0 if renamed else status.st_ctime_ns}"


def settings_digest(enhancer: Enhancer, job: Job) -> str:
    """Digest all that decides the samples: the stages, their settings and weights, the options."""
    digest = hashlib.sha256(repr(float(job.strength.max_attenuation)).encode())
    for name, stage in enhancer.named_modules():
        settings = {
            key: value
            for key, value in sorted(vars(stage).items())
            if isinstance(value, int | float | str | tuple | list) and not key.startswith("_")
        }
        digest.update(repr((name, type(stage).__name__, settings)).encode())
    for tensor in enhancer.state_dict().values():
        digest.update(tensor.cpu().reshape(-1).contiguous().view(torch.uint8).numpy())
    digest.update(b"" if job.noise is None else job.noise.tobytes())
    return digest.hexdigest()[:_DIGITS]


class Record(NamedTuple):
    """One line of the ledger. Where a file's stamp is as recorded, it need not be read again."""

    planned: str
    settings: str
    source_stamp: str
    source_content: str
    added_suffix: str = ""
    output_stamp: str = ""
    output_content: str = ""


class Ledger:
    """The records of an output folder.

    Arguments
    ---------
    folder : Path
        The output folder.
    settings : str
        This run's ``settings_digest``.
    rank : int
        This process's place among those that share the work.
    """

    def __init__(self, folder: Path, settings: str, rank: int = 0) -> None:
        self.folder, self.settings, self.path = folder, settings, folder / _NAME.format(rank)
        self.records: dict[str, list[Record]] = defaultdict(list)
        self._writing = Lock()
        for path in folder.glob(_NAME.format("*")):
            for line in path.read_bytes().split(b"\n"):
                with suppress(ValueError, TypeError):  # A full disk may have torn the line.
                    record = Record(*json.loads(line))
                    self.records[record.planned].append(record)

    def _key(self, target: Path) -> str:
        return str(target).removeprefix(f"{self.folder}{os.sep}").replace(os.sep, "/")

    def done(self, source: Path, target: Path) -> Path | None:
        """Return the output if it is done, or None if nothing is there. Refuse all else."""
        records = self.records.get(self._key(target), [])
        output = target.with_name(target.name + records[-1].added_suffix) if records else target
        if not output.is_file():
            return None
        stamp, reason = _stamp(output, renamed=True), "it was not made by this command"
        if not (own := [record for record in records if record.output_stamp == stamp]) and records:
            content, reason = _content(output), "it has changed since it was made"
            own = [record for record in records if record.output_content == content]
        if own:
            reason = "it was made with another model or other options"
        if alike := [record for record in own if record.settings == self.settings]:
            reason = f"it was made from something other than {source} as that is now"
            if _stamp(source) in (record.source_stamp for record in alike):
                return output
            if _content(source) in (record.source_content for record in alike):
                return output
        raise InputError(f"{output} already exists, and {reason}. Delete it, or use --overwrite.")

    def begin(self, source: Path, target: Path) -> Record:
        """Note the source as it is before it is read."""
        return Record(self._key(target), self.settings, _stamp(source), _content(source))

    def add(self, record: Record, partial: Path, added_suffix: str = "") -> None:
        """Record an output just before it gets its name, so that none is ever without a record."""
        line = [*record[:4], added_suffix, _stamp(partial, renamed=True), _content(partial)]
        with self._writing, self.path.open("ab") as file:
            file.write(b"\n" + json.dumps(line).encode())
