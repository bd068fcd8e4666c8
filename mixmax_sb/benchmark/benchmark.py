"""The benchmark recipe."""

from pathlib import Path

from mixmax_sb.benchmark import enhancing, surroundings
from mixmax_sb.benchmark.bench import Bench
from mixmax_sb.benchmark.timing import machine, threads
from mixmax_sb.errors import InputError, choose
from mixmax_sb.media.atomic import write_text
from mixmax_sb.media.tables import markdown
from mixmax_sb.recipe import Recipe
from mixmax_sb.settings import listed

_MARK, _RESULT = "benchmark.yaml", "benchmark.md"
_SECTIONS = {
    section.__name__: section
    for section in (
        enhancing.peers,
        enhancing.estimators,
        enhancing.signals,
        enhancing.cores,
        enhancing.streaming,
        enhancing.growth,
        enhancing.device,
        surroundings.em,
        surroundings.start_up,
        surroundings.asr_step,
    )
}


def benchmark(recipe: Recipe) -> Path:
    """Run the chosen sections, and print and save their tables."""
    sections = [choose("section", name, _SECTIONS) for name in listed(recipe.hparams.sections)]
    if recipe.hparams.rounds < 1:
        raise InputError("rounds must be at least 1.")
    if recipe.run_opts.device != "cpu" and enhancing.device not in sections:
        sections.append(enhancing.device)
    folder = recipe.output_folder(_MARK, _RESULT)
    bench = Bench(recipe, folder)
    recipe.begin(folder, _MARK)
    parts = [f"{machine()}\n"]
    print(parts[0])
    with threads(1):
        for section in sections:
            parts.append(markdown(*section(bench)))
            print(parts[-1], flush=True)
    write_text(folder / _RESULT, "\n".join(parts))
    return folder
