"""The ``mixmax-sb`` command. It imports little until it has work to do."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from mixmax_sb.config.packaged import HPARAMS, packaged_hparams
from mixmax_sb.errors import reporting_errors

_RECIPES = {
    "train": "train a model, or resume",
    "export": "write a trained model's folder for from_hparams or the Hub",
    "evaluate": "score systems on noisy speech",
    "reproduce": "run one paper's experiments",
    "asr": "measure word error rates with and without the front end",
    "benchmark": "time the models beside other denoisers",
}


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", help="neural (default), gmm, a model's folder or a Hub id")
    add("--estimator", choices=["max", "pla", "vts", "multidim"], help="default: the model's")
    add("--max-attenuation", type=float, metavar="DB", help="0 returns the input")
    add("--noise", type=Path, metavar="FILE", help="a recording of the noise alone")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mixmax-sb", description="Remove noise from speech.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    enhance = commands.add_parser("enhance", help="enhance files, folders or a corpus")
    enhance.add_argument(
        "inputs", nargs="+", type=Path, metavar="IN", help="audio, video, folders or manifests"
    )
    enhance.add_argument("-o", "--output", required=True, metavar="OUT", help="a file or a folder")
    _add_model_options(enhance)
    enhance.add_argument("--overwrite", action="store_true", help="replace existing outputs")
    enhance.add_argument("--plot", action="store_true", help="draw a picture beside each output")
    enhance.add_argument(
        "--data-root",
        "--data_root",
        type=Path,
        metavar="DIR",
        help="where a manifest's paths start; default: its folder",
    )

    stream = commands.add_parser("stream", help="enhance raw PCM from standard input to output")
    stream.add_argument("--rate", type=int, required=True, metavar="HZ")
    stream.add_argument("--channels", type=int, default=1)
    stream.add_argument("--format", choices=["s16le", "s32le", "f32le"], default="s16le")
    _add_model_options(stream)

    for name, summary in _RECIPES.items():
        packaged = ", ".join(packaged_hparams(name))
        commands.add_parser(
            name,
            help=summary,
            usage="%(prog)s [YAML] [--name=value ...]",
            description=f"YAML is a file, or one of: {packaged}. An option changes one of its "
            f"settings, or is a SpeechBrain run option. They are explained in {HPARAMS / name}.",
        )
    return parser


def _import_libraries() -> None:
    """Their objects live until the exit, so every search for garbage among them is time lost."""
    if "torch" not in sys.modules:
        gc.disable()
        import_module("mixmax_sb.inference.interface")
        gc.freeze()
        gc.enable()


def _load(options: argparse.Namespace) -> Any:
    from mixmax_sb.inference.interface import MixMaxEnhancement

    overrides = {"estimator": options.estimator} if options.estimator else None
    return MixMaxEnhancement.from_hparams(
        options.model, overrides=overrides, run_opts={"device": "cpu"}
    )


def _enhance(options: argparse.Namespace) -> int:
    from mixmax_sb.cli.folders import FolderRun
    from mixmax_sb.cli.planning import plan
    from mixmax_sb.cli.sharing import process_group

    with process_group():
        work = plan(options.inputs, options.output, options.noise, options.data_root)
        run = FolderRun(
            _load(options), options.max_attenuation, options.noise, options.overwrite, options.plot
        )
        return int(run.run(work) > 0)


def _stream(options: argparse.Namespace) -> int:
    from mixmax_sb.cli.pcm import stream_pcm

    context = _load(options).make_streaming_context(
        options.rate, max_attenuation=options.max_attenuation, noise=options.noise
    )
    try:
        stream_pcm(context, sys.stdin.buffer, sys.stdout.buffer, options.channels, options.format)
    except BrokenPipeError:  # The reader has left. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


@reporting_errors
def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] in _RECIPES and not {"-h", "--help"} & set(arguments):
        script = import_module(f"mixmax_sb.recipes.{(kind := arguments[0])}")
        return int(script.launch(kind, getattr(script, kind), arguments[1:]))
    parser = _parser()
    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        print(f"mixmax-sb: unknown option {unknown[0]}", file=sys.stderr)
        try:
            parser.parse_args([options.command, "--help"])
        except SystemExit:
            return 2
    _import_libraries()
    return _enhance(options) if options.command == "enhance" else _stream(options)
