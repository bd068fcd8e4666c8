"""Measure word error rates with and without the front end.

    python recipes/asr.py hparams/asr/asr.yaml --data_folder=speech --transcripts=words.tsv

``mixmax-sb asr`` runs this file.
"""

from pathlib import Path

import speechbrain as sb
import torch
from speechbrain.utils import distributed
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.config.document import listed
from mixmax_sb.config.hparams import Hparams
from mixmax_sb.corpora.manifests import is_manifest, read_manifest, read_transcripts
from mixmax_sb.corpora.recordings import read_recordings
from mixmax_sb.errors import InputError, choose
from mixmax_sb.evaluation.cases import Case, mixed_cases
from mixmax_sb.evaluation.systems import load_systems
from mixmax_sb.evaluation.transcriber import Transcriber
from mixmax_sb.evaluation.word_errors import PLAIN, Transcript, count_errors, wer_table, words
from mixmax_sb.inference.attachment import front_end_for
from mixmax_sb.media.atomic import write_text
from mixmax_sb.media.tables import Table, markdown, write_csv
from mixmax_sb.runs.folder import output_folder, save_hparams
from mixmax_sb.runs.launch import launch
from mixmax_sb.runs.parallel import map_in_parallel

TABLES = "wer.md"
DEBUG_UTTERANCES = 2
PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def read_texts(hparams: Hparams) -> dict[str, str]:
    """Return what is said, by ID: from the table of transcripts, or else the manifest."""
    if hparams["transcripts"]:
        return read_transcripts(hparams["transcripts"])
    if not is_manifest(source := hparams["speech"]):
        raise InputError("Give --transcripts=FILE, or as --speech a manifest with a wrd column.")
    manifest = read_manifest(Path(source).expanduser(), hparams["data_root"], ("wav", "clean_wav"))
    return {name: str(row.get("wrd") or "") for name, row in manifest.rows.items()}


def prepare_cases(hparams: Hparams, debug: bool) -> tuple[list[Case], dict[str, str]]:
    """Return each utterance clean and in each noise, and its words by ID."""
    clean = read_recordings(hparams.data("speech"), hparams["data_root"])
    texts = read_texts(hparams)
    references = {r.id: texts.get(r.id) or texts.get(r.path.stem, "") for r in clean}
    if missing := [name for name, reference in references.items() if not words(reference)]:
        where = hparams["transcripts"] or f"The wrd column of {hparams['speech']}"
        raise InputError(f"{where} has no words for {missing[0]}.")
    clean = clean[: DEBUG_UTTERANCES if debug else None]
    cases = [Case(recording.id, recording, "clean", None, recording) for recording in clean]
    return cases + mixed_cases(clean, hparams["noises"], hparams["snrs"]), references


def asr(hparams: Hparams, run_opts: RunOptions) -> dict[str, list[Transcript]]:
    """Transcribe clean and noisy speech behind each front end, and write the tables."""
    device, dtype = torch.device(run_opts.device), PRECISIONS[run_opts.precision]
    makers = {n: choose("recogniser", n, hparams["known"]) for n in listed(hparams["recognisers"])}

    # Prepare the data, the systems and the experiment's folder.
    folder = output_folder(hparams, run_opts, TABLES)
    cases, references = prepare_cases(hparams, run_opts.debug)
    systems = load_systems(hparams["systems"], hparams["settings"], run_opts.device)
    save_hparams(hparams, folder)
    sb.create_experiment_directory(folder, save_env_desc=False)

    # Transcribe every case with each recogniser, behind no front end and behind each system.
    results = {}
    for name, make in makers.items():
        recogniser = make().to(device).eval()
        front_ends: dict[str, torch.nn.Module] = {PLAIN: torch.nn.Identity()}
        for system, model in systems.items():
            front_ends[system] = front_end_for(recogniser.host, model, **hparams["front_end"])
        transcribe = Transcriber(
            recogniser, front_ends, hparams["seed"], device, dtype, folder / "cache"
        )
        texts = map_in_parallel(transcribe, cases, hparams["workers"], run_opts)
        results[name] = [
            count_errors(case, system, references[case.utterance], text, recogniser.words)
            for case, by_system in zip(cases, texts, strict=True)
            for system, text in by_system.items()
        ]

    # Write every transcript, and the tables.
    if distributed.if_main_process():
        header = ["recogniser", "utterance", "condition", *Transcript._fields[1:]]
        rows = [
            [n, t.case.utterance, t.case.condition, *t[1:]] for n in results for t in results[n]
        ]
        write_csv(folder / "transcripts.csv", Table("", header, rows))
        text = markdown(*(wer_table(name, part, hparams["seed"]) for name, part in results.items()))
        write_text(folder / TABLES, text)
        print(text)
    return results


if __name__ == "__main__":
    # parse_arguments, load_hyperpyyaml with the overrides, and ddp_init_group come first.
    raise SystemExit(launch("asr", asr))
