import json
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import landloom as ll
from support.archives import cloudy_archive, make_item, save_items
from support.web import serve

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture
def items(tmp_path):
    return cloudy_archive(tmp_path, ["2023-05-03", "2023-05-13", "2023-06-02"], size=192)[0]


def test_passing_failures_change_nothing(tmp_path, items):
    tries = Counter()

    def flaky(request):
        tries[key := (request.route, request.headers["Range"])] += 1
        return (tries[key] == 1 and request.reply(503)) or (tries[key] == 2 and request.send_file(cut=True))

    with serve(tmp_path, flaky) as server:
        cube = ll.composite(save_items(tmp_path, items, server.url), "NDVI", tile=96).compute()
    xr.testing.assert_identical(cube, ll.composite(items, "NDVI").compute())


def test_a_server_that_ignores_ranges_gives_the_same(tmp_path, items):
    with serve(tmp_path, lambda request: request.send_file(ranges=False)) as server:
        cube = ll.composite(save_items(tmp_path, items, server.url), "NDVI", tile=96).compute()
    xr.testing.assert_identical(cube, ll.composite(items, "NDVI").compute())


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("keep", [None, 0, 100, 40_000, -10])
def test_a_missing_or_cut_off_file_stops_the_job_and_is_named(tmp_path, items, cli, keep, remote):
    path = tmp_path / "S2_2023-06-02/nir.tif"
    content = path.read_bytes()
    path.unlink() if keep is None else path.write_bytes(content[:keep])
    with serve(tmp_path) as server:
        command = (
            "composite",
            save_items(tmp_path, items, remote and server.url),
            tmp_path / "out.zarr",
            "--bands",
            "NDVI",
        )
        status, said = cli(*command)
        assert status == 1 and "S2_2023-06-02/nir.tif" in said and "Traceback" not in said
        with pytest.raises(ll.InputError, match="finished"):
            ll.open(tmp_path / "out.zarr")
        path.write_bytes(content)
        assert cli(*command)[0] == 0
    np.testing.assert_array_equal(ll.open(tmp_path / "out.zarr").NDVI, ll.composite(items, "NDVI").NDVI)


def test_skipping_is_recorded_and_a_later_run_makes_it_good(tmp_path, items):
    path, out = tmp_path / "S2_2023-05-03/red.tif", tmp_path / "out.zarr"
    path.rename(aside := tmp_path / "aside")
    ll.write(ll.composite(items, "NDVI", skip_unreadable=True), out)
    assert list(json.loads(xr.open_zarr(out).attrs["skipped_scenes"])) == ["S2_2023-05-03"]
    np.testing.assert_array_equal(ll.open(out).NDVI, ll.composite(items[1:], "NDVI").NDVI)
    aside.rename(path)
    assert ll.write(ll.composite(items, "NDVI"), out).tiles == 1
    assert "skipped_scenes" not in xr.open_zarr(out).attrs
    np.testing.assert_array_equal(ll.open(out).NDVI, ll.composite(items, "NDVI").NDVI)


def test_neighbouring_tiles_fetch_a_shared_block_once(tmp_path):
    red = np.random.default_rng(0).integers(1, 9999, (512, 512), "u2")
    item = make_item(tmp_path, "a", "2023-05-01", {"red": red}, blockxsize=256, blockysize=256)
    with serve(tmp_path) as server:
        ll.composite(save_items(tmp_path, [item], server.url), "red", tile=100).compute()
    assert sum(size for path, _, size in server.log if "red" in path) < 1.2 * (tmp_path / "a/red.tif").stat().st_size


def test_a_providers_connection_limit_is_kept(tmp_path, items):
    slots, refused = threading.Semaphore(2), []

    def limited(request):
        if not slots.acquire(blocking=False):
            refused.append(request.route)
            return False
        time.sleep(0.01)
        slots.release()
        return False

    with serve(tmp_path, limited) as server:
        profile = {"extends": "earth-search/sentinel-2-c1-l2a", "hosts": {server.url: {"connections": 2}}}
        ll.composite(ll.search(save_items(tmp_path, items, server.url), profile=profile), "NDVI", tile=96).compute()
    assert server.log and not refused


def token_server(root, uses):
    """Files that need the latest token, each of which is good for only so many requests."""
    state = {"issued": 0, "left": 0}

    def guard(request):
        if request.route.startswith("/token/"):
            state.update(issued=state["issued"] + 1, left=uses)
            expiry = datetime.fromtimestamp(time.time() + 2700, UTC).isoformat()
            return request.reply(200, {"token": f"se=soon&sig=SECRET{state['issued']}", "msft:expiry": expiry})
        good = request.query.get("sig") == f"SECRET{state['issued']}" and state["left"] > 0
        state["left"] -= good
        return not good and request.reply(403)

    return serve(root, guard)


def test_tokens_are_renewed_and_reach_no_store_or_message(tmp_path, cli, monkeypatch):
    rng, options = np.random.default_rng(0), {"collection": "sentinel-1-rtc", "nodata": -32768}
    power = rng.random((6, 128, 128), "f4") + 0.1
    items = [make_item(tmp_path / "box", f"s{m}", f"2023-0{m + 1}-01", {"vv": power[m]}, **options) for m in range(6)]
    for item in items:
        item["assets"]["vv"]["href"] += "?se=past&sig=SECRET0"
    with token_server(tmp_path, uses=5) as server:
        monkeypatch.setenv("PC_SDK_SAS_URL", f"{server.url}/token")
        source, out = save_items(tmp_path, items, server.url), tmp_path / "out.zarr"
        results = [cli("composite", source, out, "--bands", "vv"), cli("search", source, tmp_path / "saved.json")]
        (tmp_path / "box/s3/vv.tif").unlink()
        results.append(cli("composite", source, tmp_path / "failed.zarr", "--bands", "vv"))
    np.testing.assert_array_equal(xr.open_zarr(out).vv, power)
    assert [status for status, _ in results] == [0, 0, 1] and "SECRET" not in str(results)
    assert sum(path.startswith("/token/") for path, *_ in server.log) > 2
    for path in [*Path(out).rglob("*.json"), tmp_path / "saved.json"]:
        assert "SECRET" not in path.read_text()


def test_a_zarr_collection_opens_with_tokens(tmp_path, monkeypatch):
    months = np.array(["2020-01", "2020-02"], "M8[ns]")
    rain = xr.Dataset({"ppt": (("time", "lat", "lon"), np.arange(12.0).reshape(2, 2, 3))})
    rain.assign_coords(time=months, lat=[1.5, 0.5], lon=[0.5, 1.5, 2.5]).to_zarr(tmp_path / "box/t.zarr", zarr_format=2)
    with token_server(tmp_path, uses=999) as server, serve(tmp_path) as api:
        asset = {"href": f"{server.url}/box/t.zarr", "type": "application/vnd+zarr"}
        (tmp_path / "collections").mkdir()
        collection = {"type": "Collection", "id": "terraclimate", "assets": {"zarr-https": asset}}
        (tmp_path / "collections/terraclimate").write_text(json.dumps(collection))
        monkeypatch.setenv("PC_SDK_SAS_URL", f"{server.url}/token")
        monkeypatch.setenv("LANDLOOM_PLANETARY_COMPUTER_URL", api.url)
        np.testing.assert_array_equal(ll.open("planetary-computer/terraclimate").ppt, rain.ppt)


@pytest.mark.parametrize("cloud", ["gs", "az"])
def test_google_and_azure_buckets_through_stand_ins(tmp_path, items, monkeypatch, cloud):
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")  # which would ask Google about the bucket

    def translate(request):
        request.route = request.route.partition("/bucket/")[2].removeprefix("o/")
        if "x-ms-range" in request.headers:
            request.headers["Range"] = request.headers["x-ms-range"]
        return False

    with serve(tmp_path, translate) as server:
        options = {
            "gs": {"token": "anon", "endpoint_url": server.url},
            "az": {"connection_string": f"BlobEndpoint={server.url}/account;AccountName=account;AccountKey=a2V5"},
        }
        scenes = ll.search(save_items(tmp_path, items, f"{cloud}://bucket"), storage_options=options[cloud])
        xr.testing.assert_identical(ll.composite(scenes, "NDVI").compute(), ll.composite(items, "NDVI").compute())


def test_files_that_the_token_service_does_not_know_keep_their_own_token(tmp_path, monkeypatch):
    power = np.full((4, 4), 0.5, "f4")
    item = make_item(tmp_path, "a", "2023-05-01", {"vv": power}, collection="sentinel-1-rtc", nodata=-32768)
    item["assets"]["vv"]["href"] += "?sig=mine"
    with serve(tmp_path, lambda request: request.query.get("sig") != "mine" and request.reply(404)) as server:
        monkeypatch.setenv("PC_SDK_SAS_URL", f"{server.url}/token")
        scenes = ll.search(save_items(tmp_path, [item], server.url), storage_options={"anon": True})
        np.testing.assert_array_equal(ll.stack(scenes, "vv").vv[0], power)
