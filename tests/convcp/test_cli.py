"""The commands, as a user runs them."""

import json
from pathlib import Path

import chainer
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.sparse import load_npz

from convcp.datasets import load_dataset
from convcp.models.chains import Stack
from convcp.models.networks import NETWORKS
from convcp.training.storage import read_arrays

JOB = "-M mnist_cp -D digits.npz -B 20"
TRAINED = "-W stack.h5 -F readout.h5"


def result(folder):
    return json.loads(Path(folder, "result.json").read_text())


def weights(path):
    return np.concatenate(
        [array.ravel() for _, array in sorted(read_arrays(Path(path))[0].items())]
    )


def test_the_originals_weights_score_alike_on_kernels_graph_and_a_model_file(convcp):
    assert "kernels" in convcp(f"evaluate {JOB} {TRAINED} -O kernels")
    assert "graph" in convcp(f"evaluate {JOB} {TRAINED} -O graph --backend graph")
    assert "graph" in convcp(f"evaluate {JOB} {TRAINED} -O file -M own.py")
    convcp(f"evaluate {JOB} {TRAINED} -O folder -M own -N .")
    errors = {result(folder)["test_error"] for folder in ("kernels", "graph", "file", "folder")}
    assert len(errors) == 1 and errors.pop() < 6


@pytest.mark.parametrize("loss", ["", "--mse -l 0.05"])
def test_a_short_run_ends_alike_on_both_backends(convcp, loss):
    for backend in ("graph", "kernels"):
        job = f"{JOB} --backend {backend} -O {backend}"
        convcp(f"pretrain {job} -i 6 -E 2 -W stack.h5")
        convcp(f"finetune {job} -n -i 150 {loss} -W {backend}/model_fin.h5")
        assert result(backend)["backend"] == backend
    assert_allclose(weights("graph/model_fin.h5"), weights("kernels/model_fin.h5"), atol=5e-3)
    assert result("graph")["test_error"] == pytest.approx(result("kernels")["test_error"], abs=1.5)
    assert result("graph")["test_error"] < 50


@pytest.mark.parametrize("loss", ["", "--mse"])
def test_the_sparse_readout_takes_chainers_steps(convcp, loss):
    for backend in ("graph", "kernels"):
        convcp(f"finetune {JOB} -n -W stack.h5 -i 20 {loss} --backend {backend} -O {backend}")
    readouts = (weights(f"{backend}/model_fin_bp_ft.h5") for backend in ("graph", "kernels"))
    assert_allclose(*readouts, atol=1e-6)


def test_a_model_file_trains_as_its_built_in_twin(convcp):
    convcp(f"pretrain {JOB} -i 3 -W stack.h5 -O twin --backend graph")
    convcp(f"pretrain {JOB} -i 3 -W stack.h5 -O file -M own.py")
    assert_array_equal(weights("twin/model_fin.h5"), weights("file/model_fin.h5"))


def test_a_model_file_may_have_unused_links_and_take_n_as_its_classes(convcp):
    source = Path("own.py").read_text()
    source = source.replace("conv1s=", "spare=LX.Convolution2DCP(None, 8, 3), conv1s=")
    Path("own.py").write_text(source.replace("None, 10)", "None, n), unused=L.Linear(None, 2)"))
    convcp(f"pretrain {JOB} -M own.py -i 1 -a")
    convcp(f"finetune {JOB} -M own.py -i 1 -W runs/model_fin.h5")
    assert read_arrays(Path("runs/model_fin_bp_ft.h5"))[0]["fc3/W"].shape == (10, 2048)


def test_the_seed_decides_the_weights(convcp):
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        convcp(f"pretrain {JOB} -i 5 --seed {seed} -O {folder}")
    a, b, c = (weights(f"{folder}/model_fin.h5") for folder in "abc")
    assert (a == b).all() and (a != c).any()


@pytest.mark.parametrize("flags", ["-a", "--adadelta", "--momentum 0.9", "-d 0.5"])
def test_other_optimizers_run_on_the_kernels(convcp, flags):
    convcp(f"pretrain {JOB} -i 2 -O sgd")
    assert "kernels" in convcp(f"pretrain {JOB} -i 2 {flags} -O other")
    assert np.abs(weights("sgd/model_fin.h5") - weights("other/model_fin.h5")).max() > 1e-6


def test_without_n_the_stack_is_tuned_and_must_be_scored_with_its_readout(convcp):
    convcp(f"finetune {JOB} -i 3 -W stack.h5 -O tuned")
    assert (weights("tuned/model_fin_cp_ft.h5") != weights("stack.h5")).any()
    scoring = f"evaluate {JOB} -F tuned/model_fin_bp_ft.h5 -O scored"
    assert "another stack" in convcp(f"{scoring} -W stack.h5", status=1)
    convcp(f"{scoring} -W tuned/model_fin_cp_ft.h5")
    assert result("scored")["test_error"] == result("tuned")["test_error"]


def test_finetune_finds_the_stack_of_its_own_model_in_the_output_folder(convcp):
    convcp(f"pretrain {JOB} -i 2")
    assert "give -W" in convcp(f"finetune {JOB} -M mnist_cp_l -n -i 1", status=1)
    assert "Using the stack runs/model_fin.h5" in convcp("finetune -D digits.npz -n -i 1")
    assert "already holds" in convcp("finetune -D digits.npz -n -i 1 -W runs/model_fin.h5")


def test_the_winner_ratio_travels_with_the_weights(convcp):
    convcp(f"pretrain {JOB} -i 2 -w 0.25")
    convcp(f"finetune {JOB} -i 5 -n -W runs/model_fin.h5")
    assert result("runs")["settings"]["winner_ratio"] == 0.25


@pytest.mark.parametrize("model", ["mnist_cp", "own.py"])
def test_converging_never_looks_at_the_test_set(convcp, model):
    arrays = dict(np.load("digits.npz"))
    np.savez("wrong.npz", **arrays | {"T_test": np.roll(arrays["T_test"], 1)})
    for data in ("digits", "wrong"):
        convcp(f"finetune -M {model} -D {data}.npz -W stack.h5 --converge -O {data}")
    assert_array_equal(weights("digits/model_fin_bp_ft.h5"), weights("wrong/model_fin_bp_ft.h5"))
    assert result("digits")["test_error"] < 20 < result("wrong")["test_error"]


def test_a_baseline_learns_and_its_filters_are_drawn(convcp):
    convcp("finetune -M mnist -D digits.npz -B 20 -f 32 -a -i 60 -E 2 -c 60 -C 2 -K fc.conv1")
    assert [done for done, _ in result("runs")["curve"]] == [60, 120]
    assert result("runs")["test_error"] < 55  # 21 ± 7 over 8 seeds; guessing gives 90
    assert Path("runs/filters_fc.conv1_0002.png").exists()
    convcp("evaluate -M mnist -D digits.npz -B 20 -f 32 -F runs/model_fin_bp_ft.h5 -O again")
    assert result("again")["test_error"] == result("runs")["test_error"]


def test_samples_and_labels_can_be_chosen(convcp):
    Path("labels.txt").write_text("3\n8\n")
    convcp(f"finetune {JOB} -n -W stack.h5 -i 50 -R 40 -L labels.txt")
    assert read_arrays(Path("runs/model_fin_bp_ft.h5"))[0]["fc3/W"].shape == (2, 2048)
    assert result("runs")["test_samples"] == np.isin(np.load("digits.npz")["T_test"], [3, 8]).sum()


def test_saved_features_are_the_output_of_a_stack_that_chainer_loads(convcp):
    convcp(f"pretrain {JOB} -i 2 -E 2 -s 1")
    convcp(f"features {JOB} -W runs/model_0001.h5")
    stack, data = Stack(NETWORKS["mnist_cp"], 1), load_dataset("digits.npz")
    chainer.serializers.load_hdf5("runs/model_0001.h5", stack)
    expected = stack(data.scale(data.x_test[:20])).array.reshape(20, -1)
    assert_array_equal(load_npz("runs/features_test.npz")[:20].toarray(), expected)
    assert_array_equal(np.load("runs/labels_train.npy"), data.t_train)


def test_filters_are_drawn_from_the_file_alone(convcp):
    assert convcp("filters -W stack.h5 -K model.conv2").split() == ["runs/filters_model.conv2.png"]
    assert np.asarray(Image.open("runs/filters_model.conv2.png")).std() > 10
    assert len(convcp("filters -W stack.h5").split()) == 3
