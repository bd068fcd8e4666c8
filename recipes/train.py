"""``python recipes/train.py ...`` is ``mixmax-sb train ...``; see docs/recipes.md."""

import sys

from mixmax_sb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
