"""The model card of an export."""

import json
import re
from pathlib import Path
from typing import Any

from mixmax_sb.checkpoint import FORMAT_VERSION
from mixmax_sb.media.tables import Table, markdown, markdown_text
from mixmax_sb.training.trained import Trained


def _training(record: dict[str, Any]) -> str:
    """Describe a run of the train recipe, from the ``record`` in its ``training.json``."""
    data = [[use, part["files"], part["minutes"]] for use, part in record["data"].items()]
    last = [[k, f"{v['train']:.3f}", f"{v['valid']:.3f}"] for k, v in record["last epoch"].items()]
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", record["command"])))
    threads = "one thread" if record["threads"] == 1 else f"{record['threads']} threads"
    return (
        f"{fence}sh\n{record['command']}\n{fence}\n\n"
        f"It took {record['minutes']} minutes on `{record['device']}`, with {threads}.\n\n"
        f"{markdown(Table('', ['data', 'files', 'minutes'], data))}\n"
        f"{markdown(Table('', ['last epoch', 'training', 'validation'], last))}"
    )


def model_card(name: str, trained: Trained, rate: int, license: str, credits: str) -> str:
    """Return the Markdown for a model. One that has a card keeps it, with its credits."""
    if trained.card:
        return f"{trained.card}\n{credits}" if credits else trained.card
    training = _training(trained.record) if trained.record else "No record of it was kept.\n"
    if trained.settings:
        training = f"It was trained with a recogniser, as its front end: `{trained.settings}`.\n"
    return (
        Path(__file__)
        .with_suffix(".md")
        .read_text("utf-8")
        .format(
            license=json.dumps(license),
            name=markdown_text(name),
            rate=rate,
            version=FORMAT_VERSION,
            training=training,
            credits=credits.strip() or "None were given.",
        )
    )
