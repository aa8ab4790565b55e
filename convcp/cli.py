"""The `convcp` command: its flags, and how failures are shown."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from convcp.errors import InputError
from convcp.models.modern import MODERN
from convcp.models.networks import NETWORKS


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def _number(kind: type, least: float, most: float) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            noun = "whole number" if kind is int else "number"
            raise argparse.ArgumentTypeError(f"{text!r} is not a {noun} from {least} to {most:,}")
        return value

    return parse


_COUNT = _number(int, 1, 10**9)
_RATE = _number(float, 0, 1000)


def _add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-O", "--out", type=Path, default=Path("runs"), metavar="DIR", help="output folder (runs)"
    )


def _add_layer(group: Any) -> None:
    group.add_argument(
        "-K", "--layer", metavar="LAYER", help="layer to picture: model.conv2, fc.conv1 (all)"
    )


def _add_job(parser: argparse.ArgumentParser, weights: str) -> None:
    add = parser.add_argument
    models = ", ".join([*NETWORKS, MODERN])
    add("-M", "--model", required=True, help=f"{models}; the baselines mnist, lenet; a .py file")
    add("-N", "--model-folder", type=Path, metavar="DIR", help="look for MODEL.py in this folder")
    add("-D", "--data", required=True, help="mnist, fashion-mnist, cifar10, mnist-sample; a path")
    _add_output(parser)
    add("-W", "--weights", type=Path, metavar="FILE", help=weights)
    add("-B", "--batch", type=_COUNT, default=100, metavar="N", help="batch size (100)")
    add(
        "-w", "--wr", "--winner-ratio", type=_number(float, 0, 1000), metavar="RATIO",
        help="the activation's winner ratio (that of the weights, or 0)",
    )  # fmt: skip
    add("-R", "--samples", type=_COUNT, metavar="N", help="use only N training samples")
    add("-L", "--labels", type=Path, metavar="FILE", help="keep only the labels in this file")
    add(
        "-f", "--hidden", type=_number(int, 1, 10**5), default=4096, metavar="N",
        help="a baseline's hidden units, and the n of a model file's BP(n) (4096)",
    )  # fmt: skip
    add("-g", "--gpu", type=int, default=-1, metavar="ID", help="GPU; negative for the CPU (-1)")
    add("--backend", choices=("graph", "kernels"), help="(the kernels wherever they apply)")
    add("--seed", type=_number(int, 0, 2**32 - 1), default=0, metavar="N", help="(0)")
    add("--overwrite", action="store_true", help="replace another run in the output folder")
    add("-q", "--quiet", action="store_true", help="print only the result")


def _add_untrained(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--untrained", action="store_true", help="as a control, the seed's initial filters for -W"
    )


def _add_training(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("training")
    add = group.add_argument
    add(
        "-i",
        "--iterations",
        type=_COUNT,
        metavar="N",
        help="iterations per epoch (500; modern: 40 a stage)",
    )
    add("-E", "--epochs", type=_COUNT, metavar="N", help="epochs (1)")
    add("-l", "--rate", "--lr", type=_RATE, help="learning rate of SGD (0.01)")
    choose = group.add_mutually_exclusive_group().add_argument
    choose("-a", "--adam", type=_RATE, nargs="?", const=0.001, metavar="RATE", help="Adam (0.001)")
    choose("--adadelta", action="store_true", help="AdaDelta")
    choose("--momentum", type=_number(float, 0, 1), metavar="M", help="SGD with momentum")
    add(
        "-d", "--weight-decay", type=_RATE, nargs="?", const=0.0001, metavar="DECAY",
        help="weight decay (0.0001 if no value follows)",
    )  # fmt: skip
    add("-s", "--save-every", type=_COUNT, metavar="EPOCHS", help="also keep weights this often")
    add("-C", "--picture-every", type=_COUNT, metavar="EPOCHS", help="picture filters this often")
    _add_layer(group)
    return group


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="convcp", description="Competitive learning in convolutional layers.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    pretrain = command("pretrain", "Train the stack by competition, without labels.")
    _add_job(pretrain, "start from this stack (from the seed)")
    add = _add_training(pretrain).add_argument
    add("-r", "--rho", type=_RATE, help="competitive learning coefficient (0.01; modern: 0.5)")
    add(
        "--start", choices=("random", "data"),
        help="filters start at random, or as patches of the data (random; modern: data)",
    )  # fmt: skip

    finetune = command("finetune", "Train the read-out on labels, and score the test set.")
    _add_job(finetune, "the pre-trained stack")
    _add_untrained(finetune)
    finetune.add_argument("-F", "--readout", type=Path, metavar="FILE", help="start from this one")
    add = _add_training(finetune).add_argument
    add("-n", "--frozen", action="store_true", help="train the read-out only, as the poster does")
    add(
        "--converge", action="store_true",
        help="train the read-out only, to convergence, with a penalty chosen on held-out samples",
    )  # fmt: skip
    add("--mse", action="store_true", help="squared error in place of softmax cross-entropy")
    add("-c", "--check-every", type=_COUNT, metavar="N", help="iterations between tests (100)")

    evaluate = command("evaluate", "Score trained weights on the test set.")
    _add_job(evaluate, "the stack")
    _add_untrained(evaluate)
    evaluate.add_argument(
        "-F", "--readout", type=Path, required=True, metavar="FILE", help="the read-out"
    )

    features = command("features", "Save the stack's output for every picture.")
    _add_job(features, "the stack")
    _add_untrained(features)

    filters = command("filters", "Draw learned filters.")
    filters.add_argument("-W", "--weights", type=Path, metavar="FILE", help="the stack")
    filters.add_argument("-F", "--readout", type=Path, metavar="FILE", help="a baseline")
    filters.add_argument("-M", "--model", help="not needed: the files hold the filters")
    _add_layer(filters)
    _add_output(filters)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        from convcp import commands  # Chainer and Numba take a second, which --help is spared

        getattr(commands, arguments.command)(arguments)
    except InputError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("out of memory; use a smaller batch (-B) or fewer samples (-R)")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        return _fail(f"{where}{error.strerror or error}; check the path, its rights and the disk")
    except KeyboardInterrupt:
        return _fail("stopped; the same command goes on from its last checkpoint", status=130)
    return 0


def _fail(message: str, status: int = 1) -> int:
    print(f"convcp: {message}", file=sys.stderr)
    return status
