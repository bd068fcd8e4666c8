"""``python -m mixmax_sb.demo FOLDER``: make a noisy clip by formula, and enhance it."""

import sys
from pathlib import Path

import soundfile

from mixmax_sb.cli.main import main
from mixmax_sb.corpora.synthetic import synthetic_noise, synthetic_speech


def demo(folder: Path) -> int:
    """Write the clip, its enhanced twin and their picture. Return the command's exit status."""
    noisy, enhanced = folder / "demo_noisy.wav", folder / "demo_enhanced.wav"
    folder.mkdir(parents=True, exist_ok=True)
    soundfile.write(noisy, synthetic_speech(5) + synthetic_noise(5), 16000)
    if not (status := main(["enhance", str(noisy), "-o", str(enhanced), "--plot", "--overwrite"])):
        print(f"Before:  {noisy}\nAfter:   {enhanced}\nPicture: {enhanced}.png")
    return status


if __name__ == "__main__":
    raise SystemExit(demo(Path(sys.argv[1] if sys.argv[1:] else "results/demo")))
