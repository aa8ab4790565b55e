"""Run the README's examples as if the top-level modules in the arguments were not installed."""

import sys
from importlib.machinery import PathFinder

HIDDEN = set(sys.argv[1:])


class PlainFinder(PathFinder):
    @classmethod
    def find_spec(cls, fullname, path=None, target=None):
        return None if fullname in HIDDEN else super().find_spec(fullname, path, target)


def main():
    sys.meta_path[sys.meta_path.index(PathFinder)] = PlainFinder
    try:
        import pytest  # noqa: F401
    except ModuleNotFoundError:
        import pages  # from this script's folder

        pages.run_examples(pages.README)
    else:
        sys.exit("the development tools are not hidden")


if __name__ == "__main__":
    main()
