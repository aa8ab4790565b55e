"""The data, networks and schedules of the poster's experiments, at each scale."""

from dataclasses import dataclass, replace

from convcp.models.description import Network
from convcp.models.networks import NETWORKS
from convcp.training.runs import Record
from convcp.training.settings import Job
from experiments.framework import Context
from experiments.trained import job_for, trained_readout


@dataclass(frozen=True)
class Setup:
    """Schedules are in iterations."""

    title: str  # of the data
    data: str
    network: Network
    competitive: int
    readout: int
    baseline: str
    backpropagation: int
    samples: int | None = None  # of the training part, if not all
    batch: int = 100

    def job(self, context: Context, seed: int, winner_ratio: float = 0.0) -> Job:
        job = job_for(context, self.network, self.data, seed, self.samples)
        return replace(job, batch=self.batch, winner_ratio=winner_ratio)

    def baseline_job(self, context: Context, seed: int) -> Job:
        job = job_for(context, self.baseline, self.data, seed, self.samples)
        return replace(job, batch=self.batch)

    def result(self, context: Context, seed: int, winner_ratio: float = 0.0) -> Record:
        job = self.job(context, seed, winner_ratio)
        return trained_readout(context, job, self.competitive, self.readout)

    def baseline_result(self, context: Context, seed: int) -> Record:
        return trained_readout(context, self.baseline_job(context, seed), 0, self.backpropagation)

    def untrained(self) -> "Setup":
        return replace(self, competitive=0)

    @property
    def column(self) -> str:
        """The data's name at the head of a table."""
        return self.title.removeprefix("the ")

    @property
    def _data_text(self) -> str:
        subset = f" ({self.samples or 0:,} training pictures in batches of {self.batch})"
        return self.title + (subset if self.samples else "")

    @property
    def stack_protocol(self) -> str:
        learned = f"{self.competitive:,} competitive iterations"
        filters = learned if self.competitive else "random filters"
        return f"{self.network.name} on {self._data_text}: {filters}"

    @property
    def protocol(self) -> str:
        return f"{self.stack_protocol}, then {self.readout:,} iterations of SGD on the read-out"

    @property
    def shortening(self) -> str | None:
        """What a run on CIFAR-10 lacks of the published one."""
        narrower = f"{self.network.name} in place of {CIFAR.network.name}"
        briefer = f"{self.competitive:,} of {CIFAR.competitive:,} competitive iterations"
        lacks = [narrower] * (self.network != CIFAR.network)
        lacks += [briefer] * (0 < self.competitive < CIFAR.competitive)
        return f"Shortened: {', and '.join(lacks)}." if lacks and self.data == CIFAR.data else None

    @property
    def baseline_protocol(self) -> str:
        schedule = f"{self.backpropagation:,} iterations of backpropagation"
        return f"The network {self.baseline} on {self._data_text}: {schedule}"


MNIST = Setup("MNIST", "mnist", NETWORKS["mnist_cp"], 12_000, 3_000, "mnist", 3_000)
CIFAR = Setup("CIFAR-10", "cifar10", NETWORKS["lenet_cp"], 100_000, 15_000, "lenet", 15_000)
SAMPLE = replace(
    MNIST, title="the MNIST sample", data="mnist-sample", competitive=3_000, backpropagation=120
)
RUNS = {"quick": 1, "laptop": 3, "paper": 3}  # the number of seeds


def seeds_caption(context: Context) -> str:
    first, *others = context.seeds(RUNS[context.scale])
    if not others:
        return f"The curves are those of seed {first}."
    return f"Curves are means over seeds {first} to {others[-1]}, and bands show their range."


@dataclass(frozen=True)
class Panels:
    """The setups of the poster's panels."""

    full: Setup  # (a), (b) and (c); and without its conscience, (e) and (f)
    sweep: Setup  # (d)
    wide: Setup | None = None  # checks a narrower sweep's first two ratios, with one seed
    pictures: int = 10_000  # on which wins are counted


_TWENTY_FILTERS = NETWORKS["mnist_cp"].with_branches(
    "mnist_cp_20_20", lambda branch: replace(branch, filters=20)
)
# An unused filter's conscience grows by C/N a step, so a quarter of the filters on a quarter of the
# schedule have the same chance as the published ones.
QUARTER = replace(CIFAR, network=NETWORKS["lenet_cp_256"], competitive=25_000)

PANELS = {
    "quick": Panels(
        full=SAMPLE,
        sweep=replace(
            SAMPLE,
            network=_TWENTY_FILTERS,
            competitive=1_000,
            readout=1_000,
            samples=2_000,
            batch=10,
        ),
        pictures=1_000,
    ),
    "laptop": Panels(full=CIFAR, sweep=QUARTER, wide=replace(QUARTER, network=CIFAR.network)),
    "paper": Panels(full=CIFAR, sweep=CIFAR),
}
