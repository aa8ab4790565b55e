"""Time every feature through each interface, on a small and a large input, beside a yardstick.

    python benchmarks/survey.py
    python benchmarks/survey.py 'core.*' 'classifier.*.series' --size large --scale 10

A yardstick is a peer that does the same job, or a limit; both are measured in the same run. The
worst gap comes first, and ratios are bold above 1 for a peer and above 3 for a limit. "Cores" is
CPU time over the clock's. "MB" is a command's peak, or how far other work raised this process's.

The peers need `pip install '.[benchmark]'`. To add a feature, add a function with `@case` to a
file in surveyed/.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numba
from surveyed import chainer_api, commands, core, estimators, loading, tools  # noqa: F401
from surveyed.cases import CASES
from surveyed.inputs import GREY_SETS, SIZES, Inputs
from surveyed.limits import rates
from surveyed.table import row_of, table
from surveyed.timing import Timer


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("names", nargs="*", default=["*"], help="of the cases, with * for anything (all)")
    add("--list", action="store_true", help="print the cases' names")
    add("--size", choices=SIZES, help="(both)")
    add("--scale", type=float, default=1, help="a factor on the samples and the steps (1)")
    add(
        "--grey",
        choices=GREY_SETS,
        default=GREY_SETS[0],
        help=f"the grey pictures ({GREY_SETS[0]})",
    )
    add("--photos", type=Path, help="a folder of colour pictures, as for -D (made from --grey)")
    add("--seconds", type=float, default=0.3, help="shorter work is repeated for so long (0.3)")
    add("--cpu-time", action="store_true", help="in place of the clock's, for a busy machine")
    options = parser.parse_args(argv)
    for pattern in options.names:
        if not any(fnmatchcase(name, pattern) for name in CASES):
            parser.error(f"no case is called {pattern}; --list has the names")
    names = [name for name in CASES if any(fnmatchcase(name, each) for each in options.names)]
    if options.list:
        return print(*names, sep="\n")

    timer, rows, start = Timer(options.seconds, options.cpu_time), [], time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs(Path(folder), options.grey, options.photos, options.scale)
        for name in names:
            kind, trial = CASES[name]
            for size in [options.size] if options.size else SIZES:
                print(f"{time.perf_counter() - start:4.0f} s  {name}, {size}", file=sys.stderr)
                data = inputs.get(kind, size)
                rows.append(row_of(name, data.label, trial(data), timer))
    print(table(rows))
    print(
        f"\n{'CPU time' if options.cpu_time else 'Time by the clock'}, with "
        f"{numba.get_num_threads()} thread(s). {rates(timer)} "
        f"The survey took {time.perf_counter() - start:.0f} s."
    )


if __name__ == "__main__":
    main()
