"""The convcp-reproduce command."""

import argparse
import contextlib
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from convcp.cli.startup import forgiving_console, lasting_imports
from convcp.devices import describe_gpu
from convcp.errors import InputError
from convcp.models.rule_files import load_rule
from convcp.training.stopping import Terminated, handled, terminate
from experiments.framework.catalogue import SCALES, experiment_names, section_of
from experiments.framework.context import Context
from experiments.framework.experiment import Experiment, load_experiment
from experiments.framework.owned import PROGRAM
from experiments.framework.report import write_report
from experiments.framework.results import WORK_FOLDER
from experiments.framework.running import complain, explain, record_failure, run_one
from experiments.framework.selection import choose
from experiments.framework.side_by_side import run_side_by_side
from experiments.framework.terminal import format_table

INTERRUPTED = 130  # The shell's status for Ctrl-C.
MAX_SEED = 2**31 - 1


def main(argv: Sequence[str] | None = None) -> int:
    try:
        options = _parser().parse_intermixed_args(argv)
        names = _chosen_names(options)
        with forgiving_console(), handled({signal.SIGTERM: terminate}):
            if options.list:
                return _list(names if options.names else experiment_names())
            return _run_all(names, options, owns_process=argv is None)
    except InputError as error:
        complain(str(error))
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        pass
    except OSError as error:
        complain(f"{error}; check that --out is a writable folder with room")
    except (KeyboardInterrupt, Terminated) as stop:
        complain("interrupted; the results so far are saved")
        return getattr(stop, "code", INTERRUPTED)
    return 1


def run_as_script(file: str) -> NoReturn:
    """The body of `python -m experiments.NAME`. Call it with `__file__`."""
    sys.exit(main([Path(file).stem, *sys.argv[1:]]))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see --help")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog=PROGRAM,
        description="Regenerate the papers' tables and figures, and gather them in index.html. "
        "Runs into the same folder add up.",
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="experiments to run (default: all but studies)")
    add(
        "--scale",
        choices=SCALES,
        default="quick",
        help="quick (default): bundled data, no network; laptop: full MNIST and CIFAR-10, "
        "shortened where a run takes over two hours; paper: the published schedules",
    )
    add("--out", type=Path, default="results", metavar="DIR", help="default: %(default)s")
    add("--seed", type=int, default=0, metavar="N", help="the first seed (default: %(default)s)")
    add("--gpu", type=int, default=-1, metavar="ID", help="the GPU to use (default: the CPU)")
    add("--dataset", action="append", default=[], help="only this data set's cells; may repeat")
    add("--method", action="append", default=[], help="only this method's cells; may repeat")
    add(
        "--imagenet",
        type=Path,
        metavar="DIR",
        help="your ImageNet, or another folder like it (default: imagenet in the data folder)",
    )
    add(
        "--rule",
        action="append",
        default=[],
        help="a built-in rule or a .py file. study_rules adds it to its table, and takes several; "
        "in other experiments it replaces the poster's",
    )
    add("-j", "--jobs", type=int, default=1, metavar="N", help="seeds or arms at a time (1)")
    add("--side-by-side", action="store_true", help="two experiments at a time, on half the cores")
    add("--studies", action="store_true", help="also run the studies beyond the papers")
    add("--list", action="store_true", help="show each experiment with its cost, and run nothing")
    return parser


def _chosen_names(options: argparse.Namespace) -> list[str]:
    known = experiment_names()
    for name in options.names:
        if name not in known:
            raise InputError(f"there is no experiment {name!r}; choose from {', '.join(known)}")
    names = options.names or [name for name in known if not section_of(name).on_request]
    studies = [name for name in known if options.studies and section_of(name).on_request]
    return list(dict.fromkeys(names + studies))


def _load(names: list[str]) -> tuple[dict[str, Experiment], dict[str, str]]:
    """The experiments that can be imported, and why each of the others can't."""
    loaded, failures = {}, {}
    for name in names:
        try:
            loaded[name] = load_experiment(name)
        except Exception as error:
            failures[name] = explain(name, error)
    return loaded, failures


def _list(names: list[str]) -> int:
    loaded, failures = _load(names)
    rows = [(name, *map(each.cost_at, SCALES), each.title) for name, each in loaded.items()]
    print(format_table(("Experiment", *SCALES, "Title"), rows))
    print("\nEach time is for two cores and an empty cache; ~ marks an estimate from timed steps.")
    print("Our own machines of that size differ by a factor of 1.6.")
    print("Studies run only when named, or with --studies.")
    for name, each in loaded.items():
        for flag, choices in (("--dataset", each.datasets), ("--method", each.methods)):
            if len(choices) > 1:
                print(f"\n{name} {flag}", *choices, sep="\n  ")
    return 1 if failures else 0


def _with_chosen_cells(
    loaded: dict[str, Experiment], options: argparse.Namespace
) -> dict[str, Experiment]:
    """Drop the experiments in which --method and --dataset pick nothing."""
    for kind, typed in (("dataset", options.dataset), ("method", options.method)):
        offered = {name: getattr(each, f"{kind}s") for name, each in loaded.items()}
        for text in typed:
            if not any(choose(names, [text]) for names in offered.values()):
                choices = dict.fromkeys(name for names in offered.values() for name in names)
                remedy = f"choose from {', '.join(map(repr, choices))}" if choices else "omit it"
                raise InputError(f"--{kind} {text!r} picks nothing in these experiments; {remedy}")
        if typed:
            loaded = {name: each for name, each in loaded.items() if choose(offered[name], typed)}
    return loaded


def _folder_for_rules(chosen: dict[str, Experiment], options: argparse.Namespace) -> Path:
    """Results of another rule must not pass for the poster's, so they get a folder of their own."""
    out, rules = options.out.expanduser(), options.rule
    for rule in rules:
        load_rule(rule)  # refuses a wrong one before any work is done
    if len({*map(Context.shown, rules)}) < len(set(rules)):
        raise InputError("two files of --rule have one name, and would share a row; rename one")
    uses = {each.rules: name for name, each in chosen.items()} if rules else {}
    if "refused" in uses:
        raise InputError(f"{uses['refused']} takes no --rule; name others, such as study_rules")
    if "replaced" not in uses:
        return out
    if len(rules) > 1:
        raise InputError(f"{uses['replaced']} takes one --rule at a time; run it for each")
    return out / re.sub(r"[^\w.=,-]", "_", f"rule-{Context.shown(rules[0])}")


def _run_all(names: list[str], options: argparse.Namespace, owns_process: bool) -> int:
    if not 0 <= options.seed <= MAX_SEED:
        raise InputError(f"--seed {options.seed} is out of range; choose from 0 to {MAX_SEED}")
    if options.jobs < 1:
        raise InputError(f"--jobs {options.jobs} would run nothing; choose 1 or more")
    imagenet = options.imagenet and options.imagenet.expanduser().absolute()
    if imagenet and not imagenet.is_dir():
        raise InputError(f"--imagenet {options.imagenet} is not a folder; unpack it, and give that")
    if options.gpu >= 0:
        describe_gpu(options.gpu)  # Refuses a missing GPU before any work is done.
    with lasting_imports() if owns_process else contextlib.nullcontext():
        loaded, failures = _load(names)
    chosen = _with_chosen_cells(loaded, options)
    if skipped := [name for name in loaded if name in options.names and name not in chosen]:
        complain(f"skipping {', '.join(skipped)}, in which --method and --dataset pick nothing")
    out = _folder_for_rules(chosen, options)
    (out / WORK_FOLDER).mkdir(parents=True, exist_ok=True)
    for name, failure in failures.items():
        record_failure(out, name, options.scale, failure)
    report = write_report(out)
    contexts = [
        experiment.context(
            name,
            out,
            scale=options.scale,
            seed=options.seed,
            gpu=options.gpu if section_of(name).uses_gpu else -1,
            typed_methods=options.method,
            typed_datasets=options.dataset,
            imagenet=imagenet,
            jobs=options.jobs,
            rules=options.rule,
        )
        for name, experiment in chosen.items()
    ]
    is_shared = options.side_by_side and len(contexts) > 1
    successes = list(run_side_by_side(contexts) if is_shared else map(run_one, contexts))
    failed = [*failures, *(name for name, ok in zip(chosen, successes, strict=True) if not ok)]
    print(f"Report: {report}" + (f" (failed: {', '.join(failed)})" if failed else ""))
    return 1 if failed else 0
