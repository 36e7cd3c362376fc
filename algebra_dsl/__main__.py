"""`python -m algebra_dsl`, which is also how torchrun starts it."""

from algebra_dsl.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
