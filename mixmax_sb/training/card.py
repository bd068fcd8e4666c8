"""The model card of an export."""

import json
import re
from pathlib import Path
from typing import Any

from mixmax_sb.checkpoint import FORMAT_VERSION
from mixmax_sb.media.tables import Table, markdown, markdown_text


def model_card(name: str, record: dict[str, Any], rate: int, license: str, credits: str) -> str:
    """Return the Markdown for a model, from the ``record`` in its ``training.json``."""
    data = [[use, part["files"], part["minutes"]] for use, part in record["data"].items()]
    last = [[k, f"{v['train']:.3f}", f"{v['valid']:.3f}"] for k, v in record["last epoch"].items()]
    return (
        Path(__file__)
        .with_suffix(".md")
        .read_text("utf-8")
        .format(
            license=json.dumps(license),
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
            credits=credits.strip() or "None were given.",
        )
    )
