"""The notebooks run from top to bottom in a real kernel, against archives on a local server."""

import itertools
import os
from pathlib import Path
from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from nbclient import NotebookClient

import landloom as ll
from landloom.progress import progress_bar, show_link
from landloom.studies.demo.landscape import GRID
from support.archives import make_item, save_items
from support.demo import demo_folder  # noqa: F401
from support.web import serve

NOTEBOOKS = Path(__file__).parents[2] / "docs/notebooks"


def execute(name, folder, **parameters):
    """Run a notebook with other parameters. Returns all that it showed, by MIME type, and by stream."""
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
    [cell] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    cell.source += "".join(f"\n{key} = {value!r}" for key, value in parameters.items())
    environment = {key: value for key, value in os.environ.items() if key not in ("MPLBACKEND", "SCRATCH_BUCKET")}
    NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute(env=environment)
    shown = {}
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        for kind, content in (output.get("data") or {output.name: output.text}).items():
            shown.setdefault(kind, []).append(content)
    return shown


def worldcover(folder, url, year, codes, **place):
    return save_items(
        folder,
        [make_item(folder, "cover", f"{year}-01-01T00:00:00Z", {"map": codes}, collection="esa-worldcover", **place)],
        url,
    )


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.name)
def test_they_are_stored_without_outputs(path):
    assert not [cell for cell in nbformat.read(path, 4).cells if cell.get("outputs") or cell.get("execution_count")]


def test_medians_to_a_vegetation_map(demo_folder, tmp_path):  # noqa: F811
    (tmp_path / "archive").symlink_to(demo_folder / "archive")
    truth = ll.open(demo_folder / "map.zarr").prediction
    codes = np.array([0, 10, 10, 30, 40, 50, 80], np.uint8)[truth.values]
    with serve(tmp_path) as server:
        worldcover(tmp_path, server.url, 2023, codes, origin=(GRID.affine.c, GRID.affine.f))
        sources = {"SCENES": f"{server.url}/archive/items.json", "LABELS": f"{server.url}/items.json"}
        box = (140.415, 38.115, 140.435, 38.13)
        shown = execute("vegetation", tmp_path, **sources, BBOX=box, YEAR="2023", CLUSTER="threads", WORKERS=None)
    mapped = ll.open(tmp_path / "zao-cogs/prediction.tif").prediction
    water = mapped.attrs["flag_values"][mapped.attrs["flag_meanings"].split().index("water")]
    assert ((mapped == water) == (truth.sel(x=mapped.x, y=mapped.y) == 6)).mean() > 0.98
    assert (len(shown["image/png"]), shown.get("stderr")) == (5, None)
    for view in ("Scenes", "The plan of this job", "held-out rows", "mlp fitted", "leaflet", "a landloom store"):
        assert any(view in html for html in shown["text/html"]), view


def test_progress_and_links_show_in_a_notebook_only(monkeypatch, capsys):
    with progress_bar("map", 2) as advance:
        advance()
    show_link("Dashboard", "/proxy/8787/status")
    assert capsys.readouterr() == ("", "")

    shown = []
    monkeypatch.setattr("IPython.get_ipython", lambda: SimpleNamespace(kernel=None))
    monkeypatch.setattr(
        "IPython.display.display", lambda it, **_: shown.append(it) or SimpleNamespace(update=shown.append)
    )
    monkeypatch.setattr("landloom.progress.time", SimpleNamespace(monotonic=itertools.count().__next__))
    with progress_bar("<map>", 3) as advance:
        advance()
    show_link("Dashboard", "/proxy/8787/status")
    assert shown[1].data == '&lt;map&gt; <progress value="1" max="3"></progress> 1/3 tiles, 1.0/s, 0:00:02 left'
    assert 'href="/proxy/8787/status"' in shown[-1]["text/html"]


def test_climate_to_land_cover_on_a_cluster(tmp_path):
    time, lat, lon = (
        pd.date_range("1991", periods=24, freq="MS"),
        42 - np.arange(0.1, 6, 0.2),
        np.arange(0.1, 6, 0.2) - 123,
    )
    season = np.sin(time.month.to_numpy() / 12 * np.pi)[:, None, None]
    warmth, rain = np.broadcast_arrays(12 * season + 3 * (42 - lat)[:, None] - 8, (1.5 - season) * 30 * (-117 - lon))
    layers = {"tmin": warmth - 5, "tmax": warmth + 5, "ppt": rain, "pet": 5 * warmth.clip(0)}
    climate = xr.Dataset(
        {n: (("time", "lat", "lon"), v) for n, v in layers.items()}, {"time": time, "lat": lat, "lon": lon}
    )
    climate.to_zarr(tmp_path / "terraclimate.zarr", zarr_format=2)
    codes = np.tile(np.repeat(np.array([10, 30, 60], np.uint8), 40), (120, 1))  # trees where it rains, and then bare
    with serve(tmp_path) as server:
        worldcover(tmp_path, server.url, 2021, codes, origin=(-123, 42), pixel=0.05, crs=4326)
        sources = {"CLIMATE": f"{server.url}/terraclimate.zarr", "LABELS": f"{server.url}/items.json"}
        small = {"kernels": 2, "hidden": 16, "epochs": 30, "rate": 0.01}
        shown = execute("climate", tmp_path, **sources, CLUSTER="local", WORKERS=1, NETWORK=small)
    predicted = ll.open(tmp_path / "climate/predicted.zarr").prediction
    names = np.array(["", *predicted.attrs["class_names"]])[predicted.values]
    assert (names == np.repeat(["trees", "grass", "bare"], 10)).mean() > 0.8
    assert len(np.unique(ll.open(tmp_path / "climate-cogs/unit.tif").unit)) > 6
    assert (len(shown["image/png"]), shown.get("stderr")) == (5, None)
