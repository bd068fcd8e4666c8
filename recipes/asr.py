"""``python recipes/asr.py ...`` is ``mixmax-sb asr ...``; see docs/recipes.md."""

import sys

from mixmax_sb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["asr", *sys.argv[1:]]))
