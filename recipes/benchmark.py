"""``python recipes/benchmark.py ...`` is ``mixmax-sb benchmark ...``; see docs/recipes.md."""

import sys

from mixmax_sb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["benchmark", *sys.argv[1:]]))
