"""``python -m mixmax_sb``, which is also how ``torchrun -m`` starts a recipe."""

from mixmax_sb.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
