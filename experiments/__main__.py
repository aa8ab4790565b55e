"""`python -m experiments`, and the `convcp-reproduce` command."""

import sys

from experiments.framework.cli import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())
