"""``python recipes/evaluate.py ...`` is ``mixmax-sb evaluate ...``; see docs/recipes.md."""

import sys

from mixmax_sb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
