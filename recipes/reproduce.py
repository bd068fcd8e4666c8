"""``python recipes/reproduce.py ...`` is ``mixmax-sb reproduce ...``; see docs/recipes.md."""

import sys

from mixmax_sb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["reproduce", *sys.argv[1:]]))
