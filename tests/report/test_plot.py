import base64
import io
import subprocess
import sys
import tracemalloc

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgba_array
from matplotlib.image import imread
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Transformer

import landloom as ll
from landloom.read.arrays import as_plan
from landloom.report.canvas import png
from landloom.report.reduced import SIZE, Plane, reduce
from support.archives import make_item, save_items, write_tif
from support.pictures import AWKWARD, CODES, COLORS, TRANSFORM, make_cube
from support.web import serve


@pytest.fixture(scope="module")
def cube():
    return make_cube()


def pixels(figure, number=0):
    return np.ma.filled(
        figure.axes[number].images[0].get_array(), np.nan if figure.axes[number].images[0].get_array().ndim == 2 else 0
    )


def shown_text(figure, monkeypatch):
    """What the renderer is asked to draw as plain text. Drawing mathematics fails."""
    drawn = []

    def draw_text(self, gc, x, y, text, prop, angle, ismath=False, mtext=None):
        assert not ismath, text
        drawn.append(text)

    monkeypatch.setattr("matplotlib.backends.backend_agg.RendererAgg.draw_text", draw_text)
    png(figure, dpi=30)
    return set(drawn)


@given(height=st.integers(1, 40), width=st.integers(1, 40), tile=st.integers(3, 17), size=st.integers(1, 45))
def test_a_reduced_copy_holds_the_pixels_at_its_own_centres_whatever_the_tiles(height, width, tile, size):
    cube = make_cube((height, width), months=2)
    plan = as_plan(cube)
    plan.tile = tile
    [values], grid = reduce(plan, [Plane("NDVI", (1,))], size)
    step = round(grid.affine.a / 10)
    assert max(values.shape) <= size
    assert_array_equal(values, cube.NDVI[1, min(step, height) // 2 :: step, min(step, width) // 2 :: step])


def test_a_path_a_cube_and_an_array_give_the_same_map(cube, tmp_path):
    ll.write(cube, tmp_path / "cube.zarr")
    upside_down = cube.NDVI[1].isel(y=slice(None, None, -1))
    for figure in (
        ll.plot.map(tmp_path / "cube.zarr", at="2023-06"),
        ll.plot.map(cube, "ndvi", at="2023-06-01"),
        ll.plot.map(upside_down),
    ):
        assert_array_equal(pixels(figure), cube.NDVI[1])
        assert tuple(figure.axes[0].images[0].get_extent()) == (400_000, 400_600, 4_199_600, 4_200_000)


def test_a_huge_store_is_drawn_in_little_memory(tmp_path):
    import dask.array as da

    corner = make_cube((1024, 1024), months=1).NDVI[0]
    values = da.pad(da.from_array(corner.values), (0, 7 * 1024), constant_values=np.nan).rechunk(1024)
    ll.write(
        xr.DataArray(values, {"y": -np.arange(8192.0), "x": np.arange(8192.0)}, name="NDVI"), tmp_path / "big.zarr"
    )
    ll.plot.map(corner[:2, :2])  # so that imports do not count
    tracemalloc.start()
    figure = ll.plot.map(tmp_path / "big.zarr")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4
    assert max(pixels(figure).shape) <= SIZE
    assert_array_equal(pixels(figure)[:171, :171], corner[3::6, 3::6])


def test_an_image_is_drawn_from_its_overviews(tmp_path):
    values = np.random.default_rng(0).integers(1, 255, (64, 16 * SIZE), np.uint8)
    write_tif(tmp_path / "wide.tif", values, overviews=(4, 16), blockxsize=256, blockysize=64)
    with serve(tmp_path) as server:
        figure = ll.plot.map(f"{server.url}/wide.tif")
    assert sum(size for *_, size in server.log) < values.size / 3
    assert_allclose(pixels(figure), values.reshape(4, 16, SIZE, 16).mean(axis=(1, 3)), atol=1)


def test_classes_have_their_own_colours_and_names_stay_text(cube, monkeypatch):
    figure = ll.plot.map(cube, "cover", title="$a$ <i>")
    for code, color in zip([*CODES, 255], [*COLORS, "none"], strict=True):
        assert (pixels(figure)[cube.cover.values == code] == np.rint(255 * to_rgba_array([color]))).all()
    assert {*AWKWARD, "$a$ <i>", "100 m"} <= shown_text(figure, monkeypatch)
    renamed = ll.plot.classes(cube.cover, names={10: "wet"}, colors={"wet": "black"})
    assert "wet" in [text.get_text() for text in renamed.findobj(Text)]
    assert (pixels(renamed)[cube.cover.values == 10] == [0, 0, 0, 255]).all()


def test_rgb_shows_three_layers_or_three_components(cube):
    bands = xr.Dataset({name: cube.NDVI[n].drop_vars("time") for n, name in enumerate(["nir", "red", "green"])})
    latent = cube.NDVI.rename(time="component").assign_coords(component=[1, 2, 3])
    for figure in (ll.plot.rgb(bands, ["nir", "red", "green"], limits=(0, 1)), ll.plot.rgb(latent, limits=(0, 1))):
        assert_allclose(pixels(figure)[..., :3], 255 * cube.NDVI.fillna(0).transpose("y", "x", "time"), atol=0.51)
        assert_array_equal(pixels(figure)[..., 3] == 0, cube.NDVI[0].isnull())


def test_months_share_one_scale(cube):
    figure = ll.plot.months(cube.NDVI * xr.DataArray([1, 2, np.nan], dims="time"))
    assert [ax.get_title("left") for ax in figure.axes[:3]] == ["2023-05-01", "2023-06-01", "2023-07-01"]
    assert len({ax.images[0].get_clim() for ax in figure.axes[:3]}) == 1
    assert_array_equal(pixels(figure, 1), 2 * cube.NDVI[1])


def test_degrees_and_points_are_placed(monkeypatch):
    cube = make_cube(crs="EPSG:4326", transform=Affine(1, 0, -30, 0, -1, 20))
    picture, axes = ll.plot.figure(1, 2)
    points = gpd.GeoDataFrame(geometry=gpd.points_from_xy([10], [-5]), crs=4326).to_crs(3857)
    assert ll.plot.map(cube, points=points, ax=axes[1]) is picture
    assert_allclose(axes[1].collections[0].get_offsets(), [[10, -5]])
    assert {"20°W", "0°", "10°S", "NDVI, 2023-05"} <= shown_text(picture, monkeypatch)


def test_a_series_is_that_of_the_pixel():
    cube = make_cube(months=30)
    lon, lat = Transformer.from_crs(32654, 4326, always_xy=True).transform(*TRANSFORM @ (33.9, 21.1))
    [line] = ll.plot.series(cube, lon=lon, lat=lat).axes[0].lines
    assert_array_equal(line.get_ydata(), cube.NDVI[:, 21, 33])
    assert_array_equal(line.get_xdata(), cube.time)


def test_footprints_stay_together_across_the_antimeridian(tmp_path):
    band = {"red": np.ones((2, 2), "u2")}
    items = [
        make_item(tmp_path, f"s{x}", "2023-05-01", band, crs=4326, origin=(x, -16), pixel=0.25) for x in (179, -180)
    ]
    ax = ll.plot.footprints(ll.search(save_items(tmp_path, items))).axes[0]
    assert (len(ax.collections[0].get_paths()), np.ptp(ax.get_xlim()) < 3) == (2, True)


@pytest.mark.parametrize("shape", [5, (3, 4), (2, 2, 3)])
def test_a_u_matrix_has_a_separate_cell_for_each_unit(shape):
    som = ll.models.SOM(shape, epochs=3).fit(pd.DataFrame(np.random.default_rng(0).random((60, 2)), columns=["a", "b"]))
    [cells] = ll.plot.u_matrix(som).axes[0].collections
    assert_array_equal(cells.get_array(), som.u_matrix.ravel())
    centres = np.array([path.vertices[:6].mean(axis=0) for path in cells.get_paths()])
    assert np.sort(np.linalg.norm(centres[:, None] - centres, axis=-1))[:, 1].min() > 0.99


def test_a_confusion_matrix_has_observed_classes_down(monkeypatch):
    scores = ll.evaluation.score(["$x$"] * 4 + ["<b>"], ["$x$"] * 3 + ["<b>"] * 2, draws=0)
    figure = ll.plot.confusion(scores)
    assert_array_equal(pixels(figure), [[0.75, 0.25], [0, 1]])
    assert {"$x$", "<b>", "3"} <= shown_text(figure, monkeypatch)


def test_the_web_map_lies_in_the_right_place_and_keeps_names_as_text(cube):
    cover = cube.cover.rename("{{ 6*7 }}</script>")
    drawn = ll.plot.explore(cover)
    assert_allclose(drawn.get_bounds(), [[37.9385, 139.8619], [37.9422, 139.8688]], atol=1e-4)
    html = drawn.get_root().render()
    assert ("&lt;b&gt;bare" in html, "<b>bare" in html, "42&lt;" in html, "}}</script>" in html) == (1, 0, 0, 0)
    assert "NDVI, 2023-06" in ll.plot.explore(cube, at="2023-06").get_root().render()


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32654", TRANSFORM),
        ("EPSG:4326", Affine(6, 0, -180, 0, -4.5, 90)),
        ("EPSG:4326", Affine(6, 0, 0, 0, -4.5, 90)),
        ("EPSG:4326", Affine(0.5, 0, 165, 0, -0.5, 0)),
        ("EPSG:32660", Affine(5000, 0, 650_000, 0, -5000, 4_200_000)),
        ("EPSG:3413", Affine(1e5, 0, -3e6, 0, -1e5, 2e6)),
    ],
    ids=["utm", "world", "0 to 360", "pacific", "antimeridian", "pole"],
)
def test_every_pixel_of_the_web_map_is_where_the_browser_will_put_it(crs, transform):
    cover = make_cube(crs=crs, transform=transform).cover
    [overlay] = (child for child in ll.plot.explore(cover)._children.values() if hasattr(child, "url"))
    image = imread(io.BytesIO(base64.b64decode(overlay.url.partition(",")[2])))
    (south, west), (north, east) = overlay.bounds
    lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(*np.meshgrid(cover.x, cover.y))
    mercator, shown = Transformer.from_crs(4326, 3857, always_xy=True), np.abs(lat) < 85
    top, bottom, y = (mercator.transform(0 * degrees, degrees)[1] for degrees in (north, south, lat[shown]))
    rows = (top - y) / (top - bottom) * image.shape[0]
    columns = (lon[shown] - west) % 360 / (east - west) * image.shape[1]
    palette = dict(zip([*CODES, 255], to_rgba_array([*COLORS, "none"]), strict=True))
    assert_allclose(image[rows.astype(int), columns.astype(int)], [palette[c] for c in cover.values[shown]], atol=1e-6)


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_dates_of_a_narrow_strip_do_not_collide():
    png(picture := ll.plot.months(make_cube((600, 2), months=14)))
    first, second = (ax._left_title.get_window_extent() for ax in picture.axes[:2])
    assert first.x1 < second.x0


def test_a_class_map_is_found_among_measurements(cube):
    assert ll.plot.classes(cube).axes[0].get_title("left") == "cover"


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda cube: ll.plot.map(cube, "NVDI"), "Did you mean 'NDVI'"),
        (lambda cube: ll.plot.map(cube, at="2024-01"), "Choose from: 2023-05, 2023-06, 2023-07"),
        (lambda cube: ll.plot.map(cube, cmap="vridis"), "Did you mean 'viridis'"),
        (lambda cube: ll.plot.map(cube, limits=(1, 0)), "the lower first"),
        (lambda cube: ll.plot.classes(cube, "NDVI"), "not class codes"),
        (lambda cube: ll.plot.rgb(cube, ["NDVI"]), "three layers"),
        (lambda cube: ll.plot.series(cube, lon=37.94, lat=139.86), "outside the raster"),
        (lambda cube: ll.plot.series(cube, lon="east", lat=38), "one number"),
        (lambda cube: ll.plot.map(cube, limits=(None, 1)), "two different numbers"),
        (lambda cube: ll.plot.map(cube, ["NDVI"]), "not a layer's name"),
        (lambda cube: ll.plot.map(cube, points="plots.gpkg"), "Give a GeoDataFrame"),
        (lambda cube: ll.plot.map(cube.NDVI.isel(x=0)), "holds no map"),
        (lambda cube: ll.plot.months(cube, columns=-1), "whole number"),
        (lambda cube: ll.plot.classes(cube, colors={0: "gren"}), "not a colour"),
        (lambda cube: ll.plot.classes(cube, names={"bare": 0}), "by class code"),
        (lambda cube: ll.plot.footprints(cube), "no footprints"),
        (lambda cube: ll.plot.save(ll.plot.figure()[0], "memory://figure.pdf"), "would be a PNG"),
        (lambda cube: ll.plot.confusion(cube), "no confusion matrix"),
    ],
)
def test_bad_requests_say_what_to_do(cube, draw, message):
    with pytest.raises(ll.InputError, match=message):
        draw(cube)


def test_only_its_own_pictures_are_replaced(tmp_path):
    picture, _ = ll.plot.figure(size=(1, 1))
    for _ in range(2):
        ll.plot.save(picture, tmp_path / "new/ours.png")
    picture.savefig(tmp_path / "theirs.png")
    with pytest.raises(ll.InputError, match="not a picture that landloom made"):
        ll.plot.save(picture, tmp_path / "theirs.png")


def test_neither_pyplot_nor_jax_is_imported_and_no_setting_changes(tmp_path):
    script = """if True:
        import sys, matplotlib, landloom as ll
        from landloom.report.page import Page
        before = repr(matplotlib.rcParams.find_all("^(?!backend$)"))
        Page("a", "b").figure(ll.plot.map(sys.argv[1]), "c").html()
        assert not {"matplotlib.pyplot", "jax"} & set(sys.modules)
        assert repr(matplotlib.rcParams.find_all("^(?!backend$)")) == before
    """
    subprocess.run([sys.executable, "-c", script, write_tif(tmp_path / "a.tif", np.eye(4))], check=True)
