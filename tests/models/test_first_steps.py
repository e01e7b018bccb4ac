"""Slips that a first use makes, and defaults that must work on any table."""

import numpy as np
import pytest

import landloom as ll
from landloom.models import MLP, PCA, ConvAutoencoder, Linear
from support.cubes import cube, noise

CUBE = cube(a=noise(8, 8), b=noise(8, 8, seed=1))


@pytest.fixture(scope="module")
def table():
    return ll.sample(CUBE, n=40).assign(value=lambda rows: rows.a + rows.b)


def test_pca_by_default_keeps_every_component_of_two_features(table):
    assert PCA().fit(table).explained.sum() == pytest.approx(1)
    with pytest.raises(ll.InputError, match="cannot give 3"):
        PCA(3).fit(table)


def test_a_convolution_runs_along_features_that_are_not_months():
    height = np.random.default_rng(0).normal(size=200)
    spectra = {f"band{n}": height * np.sin(n + 1) for n in range(6)}
    latent = ConvAutoencoder(1, hidden=4, epochs=30).fit(spectra).predict(spectra)
    assert abs(np.corrcoef(latent[:, 0], height)[0, 1]) > 0.9


def test_arguments_of_the_wrong_kind_are_named(table):
    slips = {
        "cube is not a table": lambda: MLP().fit(CUBE, "a"),
        "first argument must be a model": lambda: ll.evaluate(table, MLP(), "value"),
        "such as MLP": lambda: ll.evaluate(MLP, table, "value"),
        "makes no table": lambda: MLP().fit(3, "a"),
        "one path or URL": lambda: ll.open(["a.tif", "b.tif"]),
    }
    for words, slip in slips.items():
        with pytest.raises(ll.InputError, match=words):
            slip()


def test_no_folder_is_made_under_a_files_name_or_inside_a_store(cli, table, tmp_path):
    ll.write(CUBE, store := tmp_path / "cube.zarr")
    Linear().fit(table, "value").save(tmp_path / "model")
    for command in (
        ("predict", tmp_path / "model", store, tmp_path / "map.tif"),
        ("export", store, tmp_path / "map.nc"),
        ("export", store, store / "cogs"),
        ("export", store, store / "levels.zarr"),
    ):
        assert cli(*command)[0] == 2 and not command[-1].exists()
