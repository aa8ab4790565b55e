import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from convcp.errors import InputError
from convcp.plots import filter_mosaic, plot_filters, save_filters

WEIGHTS = np.random.default_rng(0).normal(size=(6, 3, 2, 4)).astype(np.float32)


def test_grey_filters_stand_row_by_row_each_on_its_own_scale():
    weights = np.array([[1, -1], [-5, 0], [0, 0], [1e-40, 0]], np.float32).reshape(4, 1, 2, 1)
    grey = [
        [255, 255, 255, 255, 255, 255, 255, 255, 255],
        [255, 230, 255, 0, 255, 115, 255, 230, 255],
        [255, 0, 255, 115, 255, 115, 255, 115, 255],
        [255, 255, 255, 255, 255, 255, 255, 255, 255],
    ]
    mosaic = filter_mosaic(weights)
    assert mosaic.dtype == np.uint8
    np.testing.assert_array_equal(mosaic, np.dstack([grey] * 3))


@pytest.mark.parametrize(
    ("channels", "colour"),
    [([1, -1], [230, 0, 115]), ([0, 1, -1], [115, 230, 0]), ([3, -2, 0, 1], [230, 0, 115])],
)
def test_colours_are_the_means_of_every_third_channel(channels, colour):
    assert filter_mosaic(np.reshape(channels, (1, -1, 1, 1)))[1, 1].tolist() == colour


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (13, 2, 3, 5), (128, 3, 3, 3), (7, 4, 1, 30)])
def test_every_weight_is_drawn(shape):
    mosaic = filter_mosaic(np.ones(shape))
    assert (mosaic[..., 0] == 230).sum() == shape[0] * shape[2] * shape[3]


def test_the_saved_picture_is_the_mosaic_enlarged(tmp_path):
    save_filters(WEIGHTS, tmp_path / "new" / "filters.png")
    with Image.open(tmp_path / "new" / "filters.png") as picture:
        saved, mosaic = np.asarray(picture), filter_mosaic(WEIGHTS)
    zoom = len(saved) // len(mosaic)
    assert max(saved.shape) > 512
    np.testing.assert_array_equal(saved, mosaic.repeat(zoom, axis=0).repeat(zoom, axis=1))
    with pytest.raises(InputError, match="can't write"):
        save_filters(WEIGHTS, tmp_path)


def test_plots_on_given_or_new_axes():
    ax = Figure().subplots()
    assert plot_filters(WEIGHTS, ax, "conv1") is ax
    assert ax.get_title() == "conv1"
    new = plot_filters(WEIGHTS)
    np.testing.assert_array_equal(new.images[0].get_array(), filter_mosaic(WEIGHTS))
    assert new.figure.canvas.manager is None


@pytest.mark.parametrize("weights", [np.ones((10, 20)), np.ones((0, 1, 3, 3)), WEIGHTS * np.nan])
def test_what_is_no_filter_bank_is_refused(weights):
    with pytest.raises(InputError):
        filter_mosaic(weights)
