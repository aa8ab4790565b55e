"""Write 877f8d7.tar.xz and 877f8d7.json into the folder that holds this script.

It must be run with commit 877f8d7 installed, and refuses other code: the files are evidence of what
that commit wrote. To stop a run at a known iteration it reaches into that commit's `Run.loop`.
"""

import contextlib
import json
import lzma
import pickle
import shlex
import shutil
import signal
import subprocess
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import h5py
import joblib
import numpy as np
from PIL import Image
from sklearn.datasets import make_blobs

import convcp
from convcp import CompetitiveClassifier, CompetitiveFeatures
from convcp.cli import main
from convcp.datasets import Streaming, load_dataset, load_streamed
from convcp.models.description import Branch, Network, Pooling, Stage, Whitening, grid
from convcp.models.model import described_model, load_model
from convcp.models.modern import modern_network
from convcp.pruning import filter_importance, prune
from convcp.training import layerwise_runs, pretraining
from convcp.training.runs import Output, Run
from convcp.training.settings import Job, Schedule
from corerbf import CoReClustering, CoReRBFClassifier, baselines
from experiments.__main__ import main as reproduce

COMMIT = "877f8d7"
HERE = Path(__file__).resolve().parent
NAMES = np.array(["flat", "steep", "überall"])

# Each runs with `-O runs/NAME`, in this order.
FINISHED = {
    "stack": "pretrain -M mnist_cp -D data/waves.npz -B 20 -i 40 --start data",
    "poster": "finetune -W runs/stack/model_fin.h5 -D data/waves.npz -n -B 20 -i 40 -c 10",
    "converged": "finetune -W runs/stack/model_fin.h5 -D data/waves.npz --converge",
    "evaluated": "evaluate -F runs/poster/model_fin_bp_ft.h5 -D data/waves.npz",
    "features": "features -W runs/stack/model_fin.h5 -D data/waves.npz -R 20",
    "pruned": "finetune -W starts/pruned/model_fin.h5 -D data/waves.npz -n -B 20 -i 40",
    "tuned": "finetune -W starts/narrow/model_fin.h5 -D data/waves.npz -B 20 -i 40 -w 0.4",
    "selected": "finetune -W starts/narrow/model_fin.h5 -D data/waves.npz -n -i 20 -L data/two.txt",
    "stretched_stack": "pretrain -M small.py -D data/kelvin.npz -B 20 -i 10",
    "model_file": "finetune -M small.py -W runs/stretched_stack/model_fin.h5 -D data/kelvin.npz"
    " -n -B 20 -i 40",
    "stretched": "finetune -W starts/kelvin/model_fin.h5 -D data/kelvin.npz -n -B 20 -i 40",
    "baseline": "finetune -M mnist -f 8 -D data/waves.npz -B 20 -i 40 -l 0.1",
    "modern_stack": "pretrain -W starts/modern/model_fin.h5 -D data/dots.npz",
    "modern": "finetune -W runs/modern_stack/model_fin.h5 -D data/dots.npz",
    "modern_evaluated": "evaluate -F runs/modern/model_fin_bp_ft.h5 -D data/dots.npz",
    "modern_features": "features -W runs/modern_stack/model_fin.h5 -D data/dots.npz -R 2 -L"
    " data/two.txt",
    "modern_series": "finetune -W starts/series/model_fin.h5 -D data/series.npz",
    "streamed": "finetune -W starts/streamed/model_fin.h5 -D data/photos -n -B 4 -i 8 -l 0.1 0.01",
    "streamed_features": "features -W starts/streamed/model_fin.h5 -D data/photos",
    "fit": "fit -D data/dots.npz --filters 8 -i 3",
    "fit_series": "fit -D data/series.npz --filters 8",
    "fit_unlabelled": "fit -D data/waves.npy -M mnist_cp --filters 24 -i 5 --start data",
}
# What `convcp predict -F runs/NAME` is given.
PREDICTED = {
    **dict.fromkeys(
        ("poster", "converged", "pruned", "tuned", "selected", "baseline"), "-D data/waves.npz"
    ),
    "model_file": "-M small.py -D data/kelvin.npz",
    "stretched": "-D data/kelvin.npz",
    **dict.fromkeys(("modern", "fit"), "-D data/dots.npz"),
    **dict.fromkeys(("modern_series", "fit_series"), "-D data/series.npz"),
    "streamed": "-D data/photos",
}
# Each runs with `-O stopped/NAME`, and gets Ctrl-C in that iteration.
NARROW = "-W starts/narrow/model_fin.h5 -D data/waves.npz"
STOPPED = {
    "kernels": ("pretrain -M mnist_cp -D data/waves.npz -B 20 -i 6 -E 2", 8),
    "adam": (f"pretrain {NARROW} -B 20 -i 12 -a", 8),
    "modern": ("pretrain -M modern -D data/specks.npz", 70),
    "modern_series": ("pretrain -M modern -D data/blips.npy", 70),
    "frozen": (f"finetune {NARROW} -n -B 20 -i 10 -l 0.05 0.01 -c 4", 13),
    "frozen_momentum": (f"finetune {NARROW} -n -B 20 -i 12 --momentum 0.9 -c 4", 9),
    "end_to_end": (f"finetune {NARROW} -B 20 -i 12 --momentum 0.9 -c 4", 9),
    "converge": (f"finetune {NARROW} --converge", 2),
    "streamed_pretrain": ("pretrain -W starts/streamed/model_fin.h5 -D data/photos -B 4 -i 4", 2),
    "streamed_features": ("features -W starts/streamed/model_fin.h5 -D data/photos -B 4", 2),
}

MODEL_FILE = """import chainer
import chainer.functions as F
import chainer.links as L

from convcp.functions.wsa import wsa
from convcp.links.convolution_2d_cp import Convolution2DCP


class CP(chainer.Chain):
    def __init__(self, with_bp):
        super().__init__(conv1=Convolution2DCP(None, 16, 5, stride=3, with_bp=with_bp))

    def __call__(self, x, wr=0.0):
        return F.max_pooling_2d(wsa(self.conv1(x), wr=wr), 3)

    def norm(self):
        self.conv1.norm()


class BP(chainer.Chain):
    def __init__(self, n):
        super().__init__(fc2=L.Linear(None, n))

    def __call__(self, h):
        return self.fc2(h)
"""

POOLING = Pooling((3, 3), (2, 2))
NARROW_NETWORK = Network(
    "narrow",
    (
        Stage((Branch("conv1", 8, (3, 3)),), POOLING),
        Stage((Branch("conv2", 12, (5, 5), pad=(1, 1)), Branch("conv2s", 12, (3, 3))), POOLING),
    ),
)
STRIDED_NETWORK = Network(
    "strided", (Stage((Branch("conv1", 16, (9, 9), (24, 24)),), Pooling((3, 3), (3, 3))),)
)
WHITENED = Branch("conv1", 12, (5, 5), contrast=0.15, whitening=Whitening(8, floor=0.01))
LAYERWISE_NETWORK = Network(
    "one stage", (Stage((WHITENED,), grid((2, 2)), "relu", 1.0, root=True),), layerwise=True
)


def waves(count, *shape, seed):
    """Noisy waves in bytes, whose class is their frequency. Noise leaves few close contests."""
    random, y = np.random.default_rng(seed), np.arange(count) % 3
    steps = random.choice([-1, 1], (count, len(shape))) * (0.3 + 0.8 * y[:, None])
    phase = np.tensordot(steps, np.indices(shape), 1).T + random.uniform(0, 7, count)
    x = 128 + 70 * np.sin(phase.T) + random.normal(0, 25, (count, *shape))
    return x.clip(0, 255).astype(np.uint8), y


def save_parts(name, x, y, train):
    parts = {"X_train": x[:train], "y_train": y[:train], "X_test": x[train:], "y_test": y[train:]}
    np.savez(f"data/{name}.npz", **parts)


def make_data():
    x, y = waves(120, 16, 16, seed=0)
    save_parts("waves", x[:, None], y, 90)
    save_parts("kelvin", 270 + x[:, None].astype(np.int16), y, 90)
    np.save("data/waves.npy", x[:30])
    x, y = waves(90, 5, 5, seed=1)
    save_parts("dots", x[:, None], NAMES[y], 60)
    x, y = waves(90, 6, seed=2)
    save_parts("series", x.astype(np.float32) / 50 - 2, y, 60)
    # The smallest samples on which `-M modern` has all its 1,536 filters.
    x, y = waves(600, 3, 3, seed=3)
    save_parts("specks", x[:, None], y, 570)
    np.save("data/blips.npy", waves(1000, 4, seed=4)[0])
    Path("data/two.txt").write_text("2\n0\n")
    for number, (x, y) in enumerate(zip(*waves(18, 16, 16, 3, seed=5), strict=True)):
        folder = Path("data/photos", "train" if number < 12 else "val", "abc"[y])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(x).save(folder / f"{number}.png")
    Path("small.py").write_text(MODEL_FILE)


def make_start(name, network, data, batch=20):
    """A stack that is narrower than any that the command has a name for."""
    module = layerwise_runs if network.layerwise else pretraining
    job = Job(described_model(network), data, batch)
    module.pretrain(job, Schedule(5), Output(Path("starts", name), quiet=True), from_data=True)


def run(line, folder, status=0):
    assert main([*shlex.split(line), "-q", "-O", str(folder)]) == status, line


def make_finished():
    data = load_dataset("data/waves.npz")
    make_start("narrow", NARROW_NETWORK, data)
    make_start("kelvin", NARROW_NETWORK, load_dataset("data/kelvin.npz"))
    make_start("modern", modern_network((1, 5, 5), 16), load_dataset("data/dots.npz"))
    make_start("series", modern_network((1, 1, 6), 16), load_dataset("data/series.npz"))
    mean = (96 + np.indices((3, 256, 256)).sum(axis=0) // 8).astype(np.float32)  # compresses well
    make_start("streamed", STRIDED_NETWORK, load_streamed("data/photos", Streaming(mean=mean)), 4)
    for name, line in FINISHED.items():
        if name == "pruned":
            job, stack = Job(load_model("mnist_cp"), data), Path("runs/stack/model_fin.h5")
            importance = filter_importance(job, stack, Path("runs/poster/model_fin_bp_ft.h5"))
            prune(job, stack, importance, 0.25, Path("starts/pruned/model_fin.h5"))
        run(line, f"runs/{name}")
    assert json.loads(Path("runs/modern/result.json").read_text())["mirrored"]
    for name, flags in PREDICTED.items():
        run(f"predict -F runs/{name} {flags}", f"expected/predicted/{name}")


def weights_in(path):
    with h5py.File(path) as file:
        file.visit((names := []).append)
        names = [name for name in names if name.endswith(("/W", "/b")) and name[0] != "_"]
        return {n: file[n][()] for n in names if isinstance(file[n], h5py.Dataset)}


def make_stopped(name, line, iteration):
    loop = Run.loop

    def interrupted(self, label, total, learner, step, **more):
        def last_step(done):
            if done + 1 == iteration:
                signal.raise_signal(signal.SIGINT)
            return step(done)

        loop(self, label, total, learner, last_step, **more)

    with mock.patch.object(Run, "loop", interrupted):
        run(line, f"stopped/{name}", status=130)
    run(line, unbroken := Path("expected/unbroken", name))

    # Of the unbroken run's weights every nth value is kept, beside what it was at the stop.
    (checkpoint,) = Path("stopped", name).glob("*.checkpoint.h5")
    stopped, kept = weights_in(checkpoint), {}
    for path in sorted(unbroken.glob("*.h5")):
        for key, final in weights_in(path).items():
            early = next((a for k, a in stopped.items() if k.endswith(key)), np.zeros_like(final))
            places = np.arange(0, final.size, final.size // 1000 | 1)
            kept[f"{path.name}:{key}"] = places, final.ravel()[places], early.ravel()[places]
        path.unlink()
    np.savez(unbroken / "weights.npz", **{key: np.array(rows) for key, rows in kept.items()})


def record(name, model, X, more=None):
    """What the model says of X; and again after `partial_fit` on `more`, which changes it."""
    methods = ("predict", "decision_function", "transform")

    def outputs(prefix):
        return {prefix + m: getattr(model, m)(X) for m in methods if hasattr(model, m)}

    arrays = {"X": X, **outputs("")}
    if more is not None:
        model = pickle.loads(pickle.dumps(model)).partial_fit(*more)
        arrays |= dict(zip(("more_X", "more_y"), more, strict=False)) | outputs("then_")
    np.savez(f"expected/{name}.npz", **arrays)


def make_estimators():
    pictures, y = waves(40, 16, 16, seed=6)
    dots, series = waves(30, 5, 5, seed=7)[0], waves(30, 2, 6, seed=8)[0] / 100 - 1
    video, few = waves(16, 6, 3, 3, seed=9)[0], {"n_filters": 8, "iterations": 3}
    first, more = (pictures[:24], y[:24]), (pictures[24:36], y[24:36])
    custom = {"network": LAYERWISE_NETWORK, "iterations": 3}
    poster = {"network": "mnist_cp", "start": "data", "n_filters": 24, "iterations": 3}
    Features, Classifier = CompetitiveFeatures, CompetitiveClassifier

    # Each has new samples, and perhaps a batch to go on with.
    models = {
        "pictures": (Classifier(mirror=True, **few).fit(dots[:15], NAMES[y[:15]]), dots[24:], None),
        "series": (
            Classifier(channel_axis=1, penalty=0.3, **few).fit(series[:15], y[:15] % 2 * 2 - 1),
            series[24:],
            None,
        ),
        "video": (Classifier(channel_axis=None, **few).fit(video[:9], y[:9]), video[12:], None),
        "poster": (Classifier(**poster).fit(*first), pictures[34:], None),
        "custom": (Classifier(**custom).fit(*first), pictures[36:], more),
        "partial": (
            Classifier(**custom)
            .partial_fit(pictures[:12], NAMES[y[:12]], classes=NAMES)
            .partial_fit(pictures[12:24], NAMES[y[12:24]]),
            pictures[36:],
            (more[0], NAMES[more[1]]),
        ),
        "features_pictures": (Features(**few).fit(dots[:15]), dots[27:], None),
        "features_series": (Features(channel_axis=1, **few).fit(series[:15]), series[27:], None),
        "features_video": (Features(channel_axis=None, **few).fit(video[:9]), video[13:], None),
        "features_poster": (Features(**poster).fit(first[0]), pictures[30:], None),
        "features_partial": (
            Features(**custom).partial_fit(pictures[:12]).partial_fit(pictures[12:24]),
            pictures[36:],
            more[:1],
        ),
    }
    for name, (model, X, batch) in models.items():
        keeps = {"keep_samples": True} if batch and isinstance(model, Classifier) else {}
        model.save(f"estimators/{name}.h5", **keeps)
        Path(f"pickles/{name}.pickle").write_bytes(pickle.dumps(model))
        record(name, model, X, batch)
    joblib.dump(models["pictures"][0], "pickles/pictures.joblib")
    joblib.dump(models["features_poster"][0], "pickles/features_poster.joblib")
    joblib.dump(models["partial"][0], "pickles/partial.joblib", compress=3)
    unfitted = {
        "classifier": Classifier("mnist_cp", n_filters=8, penalty=0.3, mirror=False),
        "features": Features(LAYERWISE_NETWORK, iterations=3, random_state=5),
    }
    for name, model in unfitted.items():
        Path(f"pickles/unfitted_{name}.pickle").write_bytes(pickle.dumps(model))

    record("fit", Classifier.load("runs/fit/model.h5"), dots[24:, None])
    record("fit_unlabelled", Features.load("runs/fit_unlabelled/model.h5"), pictures[30:])
    return list(models)


def make_core():
    X, y = make_blobs(150, centers=[[0, 0], [6, 0], [0, 6]], random_state=0)
    seeded, train, more = {"random_state": 0}, (X[:90], NAMES[y[:90]]), (X[90:130],)
    models = {
        "clustering": (CoReClustering(keep_history=True, **seeded).fit(X[:90]), more),
        "clustering_paper": (CoReClustering(rule="paper", **seeded).fit(X[:90]), None),
        "clustering_partial": (CoReClustering(**seeded).partial_fit(X[:90]), more),
        "classifier": (CoReRBFClassifier(**seeded).fit(*train), None),
        "classifier_paper": (CoReRBFClassifier(rule="paper", **seeded).fit(*train), None),
        "cga": (baselines.CGARBFClassifier(generations=2, **seeded).fit(*train), None),
        "dda": (baselines.RBFDDAClassifier().fit(*train), None),
        "fixed": (baselines.FixedCentersRBFClassifier(**seeded).fit(*train), None),
        "rpcl": (baselines.RPCL(epochs=10, **seeded).fit(X[:90]), None),
    }
    for name, (model, batch) in models.items():
        Path(f"pickles/core_{name}.pickle").write_bytes(pickle.dumps(model))
        record(f"core_{name}", model, X[130:], batch)
    return [f"core_{name}" for name in models]


def make_results():
    """The second seed replaces the first's rows. The figures and the report are left out."""
    for line in ("core_figure1", "core_figure2", "core_figure2 --seed 1"):
        assert reproduce([*line.split(), "--out", "results"]) == 0
    shutil.rmtree("results/work")
    for path in Path("results").iterdir():
        if path.suffix != ".json":
            path.unlink()


def make_dates():
    X = np.sin(np.outer([0.2, 0.2, 2, 2], np.arange(32)))
    y = np.array(["2020-01-01", "2020-01-01", "2021-06-30", "2021-06-30"], "datetime64[D]")
    model = CompetitiveClassifier("mnist_cp", n_filters=2, random_state=0).fit(X, y)
    (HERE / f"{COMMIT}_dates.pickle").write_bytes(pickle.dumps(model))


def pack():
    def anonymous(member):
        return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(HERE / f"{COMMIT}.tar.xz", "w:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
        for path in sorted(Path().rglob("*")):
            if path.is_file() and path.suffix not in (".lock", ".pyc"):
                archive.add(path, filter=anonymous)


def make():
    for folder in ("data", "expected", "pickles"):
        Path(folder).mkdir()
    make_data()
    make_finished()
    for name, (line, iteration) in STOPPED.items():
        make_stopped(name, line, iteration)
    cases = {
        "finished": FINISHED,
        "predicted": PREDICTED,
        "stopped": STOPPED,
        "estimators": make_estimators(),
        "core": make_core(),
    }
    make_results()
    make_dates()
    pack()
    (HERE / f"{COMMIT}.json").write_text(json.dumps(cases, indent=1) + "\n")


if __name__ == "__main__":
    source = Path(convcp.__file__).parent
    version = subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=source)
    if not version.decode().startswith(COMMIT) or b"dirty" in version:
        raise SystemExit(f"{source} is not commit {COMMIT}; install a clean checkout of that")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        make()
