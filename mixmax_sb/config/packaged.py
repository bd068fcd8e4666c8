"""The models and YAML files that come with the package."""

from pathlib import Path

from mixmax_sb.errors import choose

_PACKAGE = Path(__file__).parent.parent
MODELS = _PACKAGE / "models"
# A wheel has the folder inside the package, and a checkout beside it.
HPARAMS = (_PACKAGE if (_PACKAGE / "hparams").is_dir() else _PACKAGE.parent) / "hparams"


def bundled_models() -> dict[str, str]:
    """Return the folder of each bundled model, by name."""
    return {path.parent.name: str(path.parent) for path in sorted(MODELS.glob("*/model.ckpt"))}


def bundled_model(name: str = "neural") -> str:
    """Return the folder of a bundled model, ``gmm`` or ``neural``, for ``from_hparams``."""
    return choose("bundled model", name, bundled_models())


def packaged_hparams(kind: str) -> dict[str, Path]:
    """Return the files of ``hparams/<kind>``, by name."""
    return {path.stem: path for path in sorted((HPARAMS / kind).glob("*.yaml"))}


def released_systems() -> list[Path]:
    """Return the YAML of every system that a bundled model has had."""
    present = [Path(folder, "hyperparams.yaml") for folder in bundled_models().values()]
    earlier = packaged_hparams("systems/earlier").values()
    return [*present, *earlier, packaged_hparams("systems")["neural_small"]]


def find_hparams(name: str | Path, kind: str) -> Path:
    """Return ``name`` if it is a file, else the package's ``hparams/<kind>/<name>.yaml``."""
    if Path(name).is_file():
        return Path(name)
    return choose(f"{kind} YAML (no such file)", str(name), packaged_hparams(kind))
