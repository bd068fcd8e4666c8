"""Decide where each input of ``mixmax-sb enhance`` goes, before anything is written."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mixmax_sb.corpora.manifests import Manifest, is_manifest, read_manifest
from mixmax_sb.errors import InputError
from mixmax_sb.media.finding import list_folder

_NOISY_COLUMNS = ("wav", "noisy_wav")


def identity(path: Path) -> str:
    """Return one name for all the ways to spell a path."""
    name = os.path.realpath(path)
    return name.casefold() if sys.platform in ("darwin", "win32") else name


class Corpus(NamedTuple):
    """A manifest, and where its twin goes."""

    manifest: Manifest
    target: Path
    outputs: dict[str, Path]
    """The target of each ID's file."""


@dataclass
class Plan:
    """The work of one command."""

    folder: Path | None
    """The output folder, if there may be many files."""
    sources: dict[Path, Path] = field(default_factory=dict)
    """The source of each target."""
    corpora: list[Corpus] = field(default_factory=list)
    found: set[Path] = field(default_factory=set)
    """The sources that were met in a folder, and not asked for by name."""
    others: list[Path] = field(default_factory=list)
    """The folders' files that are not audio."""
    hidden: list[Path] = field(default_factory=list)
    reserved: set[str] = field(default_factory=set)
    """The identity of every input and every target."""


def _corpus(path: Path, out: Path, data_root: Path | None) -> Corpus:
    """Files keep their place under the data root; those outside it go under the manifest's name."""
    manifest = read_manifest(path, data_root, _NOISY_COLUMNS)
    files = {entry.id: Path(os.path.normpath(entry.path.absolute())) for entry in manifest.entries}
    root, below = Path(os.path.normpath((data_root or path.parent).absolute())), out
    if not all(file.is_relative_to(root) for file in files.values()):
        root, below = Path(os.path.commonpath([f.parent for f in files.values()])), out / path.stem
    outputs = {name: below / file.relative_to(root) for name, file in files.items()}
    return Corpus(manifest, out / path.name, outputs)


def plan(
    inputs: Sequence[Path], output: str, noise: Path | None = None, data_root: Path | None = None
) -> Plan:
    """Return the work, or refuse it if an output would land on an input or on another output.

    One folder is mirrored into ``output``. Among several inputs, a folder keeps its name there.
    """
    out, pairs = Path(output), []
    alone = len(inputs) == 1 and not (inputs[0].is_dir() or is_manifest(inputs[0]))
    work = Plan(None if alone else out)
    if alone and out.suffix and not (out.is_dir() or output.endswith(("/", os.sep))):
        pairs.append((out, inputs[0]))
    elif out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and the output must be a folder here.")
    for source in [] if pairs else inputs:
        if source.is_dir():
            root = out if len(inputs) == 1 else out / source.resolve().name
            if not (listing := list_folder(source, skip=out)).audio:
                raise InputError(f"{source} holds no audio files.")
            pairs += [(root / path.relative_to(source), path) for path in listing.audio]
            work.found.update(listing.audio)
            work.others += listing.others
            work.hidden += listing.hidden
        elif is_manifest(source):
            work.corpora.append(corpus := _corpus(source, out, data_root))
            pairs += [(corpus.outputs[e.id], e.path) for e in corpus.manifest.entries]
        else:
            pairs.append((out / source.name, source))
    work.sources = dict(pairs)
    pairs += [(corpus.target, corpus.manifest.path) for corpus in work.corpora]
    work.reserved = _check_places(list(dict.fromkeys(pairs)), noise)
    return work


def _check_places(pairs: Sequence[tuple[Path, Path]], noise: Path | None) -> set[str]:
    sources = {path: identity(path) for path in (noise, *(source for _, source in pairs)) if path}
    inputs, taken = set(sources.values()), dict[str, Path]()
    for target, source in pairs:
        if (place := identity(target)) in inputs:
            raise InputError(
                f"{target} is an input, which is never overwritten. Choose another -o."
            )
        if sources[other := taken.setdefault(place, source)] != sources[source]:
            raise InputError(f"{other} and {source} would both be written to {target}.")
    return inputs | taken.keys()
