"""The export recipe: a trained model as a folder for ``from_hparams`` or the Hub."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from speechbrain.utils import distributed

from mixmax_sb.checkpoint import FORMAT_VERSION
from mixmax_sb.errors import InputError
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.media.atomic import atomic, refuse_existing, write_text
from mixmax_sb.media.tables import Table, markdown, markdown_text
from mixmax_sb.media.text import read_text
from mixmax_sb.recipe import Recipe
from mixmax_sb.settings import Document, variant

_FILES = {"hyperparams.yaml", "model.ckpt", "README.md"}

_CARD = """\
---
library_name: speechbrain
pipeline_tag: audio-to-audio
license: {license}
tags: [speech-enhancement, mixmax]
---

# {name}

A speech denoiser for `mixmax_sb`, trained at {rate} Hz. Its weights have format {version}.

```python
from mixmax_sb import MixMaxEnhancement

enhancer = MixMaxEnhancement.from_hparams("this folder, or its Hub id")
enhancer.enhance_file("noisy.wav", "clean.wav")
```

## Training

{fence}sh
{command}
{fence}

It took {minutes} minutes on `{device}`, with {threads}.

{data}
{figures}
## Credits

{credits}
"""


def _card(settings: Any, name: str, record: dict[str, Any], rate: int) -> str:
    data = [[use, part["files"], part["minutes"]] for use, part in record["data"].items()]
    last = [[k, f"{v['train']:.3f}", f"{v['valid']:.3f}"] for k, v in record["last epoch"].items()]
    return _CARD.format(
        license=json.dumps(settings.license),
        name=markdown_text(name),
        rate=rate,
        version=FORMAT_VERSION,
        fence="`" * max(3, *(len(run) + 1 for run in re.findall("`*", record["command"]))),
        command=record["command"],
        minutes=record["minutes"],
        device=record["device"],
        threads="one thread" if record["threads"] == 1 else f"{record['threads']} threads",
        data=markdown(Table("", ["data", "files", "minutes"], data)),
        figures=markdown(Table("", ["last epoch", "training", "validation"], last)),
        credits=read_text(settings.credits).strip() if settings.credits else "None were given.",
    )


@distributed.main_process_only
def export(recipe: Recipe) -> Path:
    """Write the folder, whole and proven to load, and return it."""
    settings = recipe.hparams
    trained = Path(settings.trained).expanduser() / "model"
    target = Path(settings.output_folder).expanduser()
    if not (trained / "training.json").is_file():
        raise InputError(
            f"{trained.parent} holds no finished training. Give the output_folder of a train "
            "command; if that was interrupted, run it again first."
        )
    if not settings.overwrite:
        refuse_existing(target, "To replace an export, add --overwrite.")
    elif target.is_dir() and (others := sorted({p.name for p in target.iterdir()} - _FILES)):
        raise InputError(
            f"{target} holds more than an export ({others[0]}), so it is not replaced."
        )
    system = Document(trained / "hyperparams.yaml")
    system.change(variant(settings.variant) if settings.variant else None).change(settings.settings)
    with atomic(target) as folder:
        write_text(folder / "hyperparams.yaml", system.text)
        shutil.copyfile(trained / "model.ckpt", folder / "model.ckpt")
        rate = MixMaxEnhancement.from_hparams(folder, run_opts={"device": "cpu"}).sample_rate
        record = json.loads(read_text(trained / "training.json"))
        write_text(
            folder / "README.md", _card(settings, settings.name or target.name, record, rate)
        )
    print(f"Exported to {target}")
    return target
