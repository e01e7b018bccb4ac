import json

import pytest

import landloom as ll
from landloom.store.record import Record
from support.demo import demo_folder  # noqa: F401
from support.pictures import make_cube
from support.web import serve


@pytest.mark.parametrize(
    ("name", "facts", "words"),
    [
        (
            "cube.zarr",
            {"kind": "store", "complete": True, "shape": [384, 512]},
            ["from 36 scenes", "2023-01 to 2023-12"],
        ),
        ("map.zarr", {"crs": "EPSG:32654", "resolution": [10, 10], "format": 1}, ["mlp model of type", "6 water"]),
        ("model", {"kind": "model", "model": "mlp", "target": "type"}, ["72: NDVI_m01", "fill: linear"]),
        ("elevation.tif", {"kind": "raster", "resolution": [30, 30]}, ["pixels of 30 m", "elevation"]),
        ("samples.parquet", {"kind": "table", "rows": 360}, ["type, height_m"]),
        ("archive/items.json", {"kind": "catalog", "items": 36}, ["2023-01-05 to 2023-12-25"]),
    ],
)
def test_everything_that_the_demo_makes_is_described(demo_folder, cli, name, facts, words):  # noqa: F811
    status, text = cli("info", demo_folder / name)
    assert (status, [word for word in words if word not in text]) == (0, [])
    assert facts.items() <= json.loads(cli("info", demo_folder / name, "--json")[1]).items()


def test_an_unfinished_store_says_how_far_it_got(tmp_path):
    ll.write(make_cube(months=4), tmp_path / "cube.zarr")
    record = Record.open(tmp_path / "cube.zarr")
    record.set((3, 0, 0), 0)
    record.save_entries()
    for _ in range(2):
        found = ll.info(tmp_path / "cube.zarr")
        assert (found["complete"], found["share"], "unfinished: 3 of 4 tiles (75%)" in str(found)) == (
            False,
            0.75,
            True,
        )
        (tmp_path / "cube.zarr/zarr.json").unlink(missing_ok=True)


def test_things_on_a_web_server_and_their_tokens(demo_folder):  # noqa: F811
    with serve(demo_folder) as server:
        found = [ll.info(f"{server.url}/{name}") for name in ("map.zarr", "model", "elevation.tif?sig=SECRET")]
    assert [one["kind"] for one in found] == ["store", "model", "raster"]
    assert "SECRET" not in json.dumps(found)


def test_a_cube_with_no_crs():
    assert "none" in str(found := ll.info(make_cube(crs=None)))
    assert (found["crs"], found["bbox"]) == (None, None)


@pytest.mark.parametrize(("name", "message"), [("absent", "nothing at"), (".", "is not"), ("notes.docx", "Give a")])
def test_anything_else_gets_one_message(tmp_path, cli, name, message):
    (tmp_path / "notes.docx").write_text("hello")
    status, text = cli("info", tmp_path / name)
    assert (status, message in text) == (2, True), text


def test_each_legend_is_listed_once_with_its_layers():
    cube = make_cube()
    cube = cube.assign(again=cube.cover, zone=cube.cover.drop_attrs(deep=False).assign_attrs(flag_values=[1, 2]))
    text = str(ll.info(cube))
    assert (text.count("=1+1"), "cover, again: 0 <b>bare" in text, text.endswith("zone: 1, 2")) == (1, True, True)
