import json
import socket
import subprocess
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path

import dask
import geopandas
import pystac
import pytest
import shapely
from stac_geoparquet.arrow import parse_stac_items_to_arrow, to_parquet

import landloom as ll
from landloom.catalog.areas import query_boxes
from landloom.catalog.times import parse_range
from support.archives import save_items
from support.web import serve

pytestmark = pytest.mark.usefixtures("quick_retries")


def item(number, west=10.0, **properties):
    when = datetime(2023, 1, 1, 10) + timedelta(days=number)
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": f"scene-{number:03}",
        "collection": "own",
        "links": [],
        "bbox": [west, 50, west + 1, 51],
        "geometry": json.loads(shapely.to_geojson(shapely.box(west, 50, west + 1, 51))),
        "properties": {"datetime": f"{when.isoformat()}Z", "eo:cloud_cover": float(number % 100), **properties},
        "assets": {"red": {"href": f"{number}/red.tif"}},
    }


ITEMS = [item(number, west=10.0 + 5 * (number % 2)) for number in range(230)]
QUERY = {"bbox": (10.2, 50.2, 10.4, 50.4), "time": "2023-02/2023-03", "cloud": 60}
MATCHES = [f"scene-{number:03}" for number in range(32, 61, 2)]


def ids(scenes):
    return [scene.id for scene in scenes]


@pytest.fixture(scope="module")
def real_api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    command = [
        Path(sys.executable).with_name("rustac"),
        "serve",
        "-a",
        "{}:{}".format(*address),
        save_items(folder, ITEMS),
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        for _ in range(600):
            with socket.socket() as client:
                if client.connect_ex(address) == 0:
                    break
            time.sleep(0.05)
        yield "http://{}:{}".format(*address)
        server.kill()


def test_a_real_stac_server(real_api, monkeypatch):
    assert ids(ll.search(real_api, collection="own", **QUERY)) == MATCHES
    assert len(ll.search(real_api)) == len(ll.search(f"{real_api}/collections/own")) == 230
    monkeypatch.setenv("LANDLOOM_EARTH_SEARCH_URL", real_api)
    assert ids(ll.search("earth-search/own", **QUERY)) == MATCHES
    with pytest.raises(ll.InputError, match="Say where"):
        ll.search("earth-search/own")
    with pytest.raises(ll.InputError, match="No scenes"):
        ll.search(real_api, collection="other")


def test_every_kind_of_source_is_filtered_alike(tmp_path):
    objects = [pystac.Item.from_dict(record) for record in ITEMS[:70]]
    catalog = pystac.Catalog("root", "A static catalog")
    catalog.add_child(child := pystac.Catalog("child", "Its child"))
    child.add_items([one.clone() for one in objects])
    catalog.normalize_and_save(str(tmp_path / "static"), pystac.CatalogType.SELF_CONTAINED)
    to_parquet(parse_stac_items_to_arrow(ITEMS), tmp_path / "items.parquet")
    with serve(tmp_path) as server:
        files = [save_items(tmp_path, ITEMS), tmp_path / "static", tmp_path / "items.parquet"]
        remote = [f"{server.url}/items.json", f"{server.url}/static/catalog.json"]
        for source in [*files, *remote, objects, pystac.ItemCollection(objects), catalog, ll.search(ITEMS)]:
            assert ids(ll.search(source, **QUERY)) == MATCHES
        assert ll.search(remote[0]).items[7]["assets"]["red"]["href"] == f"{server.url}/7/red.tif"
    assert ll.search(files[0]).items[7]["assets"]["red"]["href"] == str(tmp_path / "7/red.tif")


def test_an_area_file_in_any_crs(tmp_path):
    geopandas.GeoSeries([shapely.box(*QUERY["bbox"])], crs=4326).to_crs(3035).to_file(tmp_path / "area.gpkg")
    assert ids(ll.search(ITEMS, **QUERY | {"bbox": None}, area=tmp_path / "area.gpkg")) == MATCHES
    with pytest.raises(ll.InputError, match="no polygon"):
        ll.search(ITEMS, area=shapely.Point(10, 50))
    with pytest.raises(ll.InputError, match="cannot be read"):
        ll.search(ITEMS, area=tmp_path / "absent.gpkg")


def test_a_saved_list_of_a_catalogs_items_still_finds_their_files(tmp_path):
    catalog = pystac.Catalog("root", "A static catalog")
    catalog.add_items([pystac.Item.from_dict(record) for record in ITEMS[:2]])
    catalog.normalize_and_save(str(tmp_path / "static"), pystac.CatalogType.SELF_CONTAINED)
    pystac.ItemCollection(catalog.get_items()).save_object(str(tmp_path / "found.json"))

    def href():
        return ll.search(tmp_path / "found.json").items[1]["assets"]["red"]["href"]

    assert href() == str(tmp_path / "static/scene-001/1/red.tif")
    (tmp_path / "1").mkdir()
    (tmp_path / "1/red.tif").touch()  # a mirror, whose items still link to where they came from
    assert href() == str(tmp_path / "1/red.tif")


def test_a_saved_page_of_a_search_is_not_continued_and_a_paged_file_is(tmp_path):
    def page(name, items, **link):
        content = {"type": "FeatureCollection", "features": items, "links": [{"rel": "next", **link}]}
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    with serve(tmp_path) as server:
        page("last.json", ITEMS[2:3], href=f"{server.url}/search?token=next")
        assert len(ll.search(page("first.json", ITEMS[:2], href="last.json"))) == 3 and not server.log
        page("posted.json", ITEMS[:2], href=f"{server.url}/search", method="POST", body={"next": 2})
        assert len(ll.search(f"{server.url}/posted.json")) == 2


def test_one_item_to_a_line(tmp_path):
    (tmp_path / "items.ndjson").write_text("".join(f"{json.dumps(record)}\n" for record in ITEMS))
    assert ids(ll.search(tmp_path / "items.ndjson", **QUERY)) == MATCHES


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ({"type": "FeatureCollection", "features": None}, "not STAC"),
        ({"type": "Catalog", "links": [1, {"rel": "item", "href": 5}]}, "no STAC document"),
        ([item(0, datetime="0001-01-01T01:00:00Z")], "outside the years"),
        ([item(0, datetime="9999-01-01T01:00:00Z")], "outside the years"),
    ],
)
def test_a_malformed_document_gets_one_message(tmp_path, cli, document, reason):
    (tmp_path / "bad.json").write_text(json.dumps(document))
    status, said = cli("search", tmp_path / "bad.json")
    assert status == 2 and reason in said


def test_a_collection_is_named_in_any_case_and_the_choices_are_listed():
    items = [ITEMS[0], ITEMS[1] | {"collection": "other"}]
    assert ids(ll.search(items, collection="OWN")) == ["scene-000"]
    with pytest.raises(ll.InputError, match="Choose from: other, own"):
        ll.search(items, collection="third")


def test_an_api_of_several_collections_lists_them(tmp_path):
    extent = {"spatial": {"bbox": [[0, 0, 1, 1]]}, "temporal": {"interval": [[None, None]]}}
    common = {"stac_version": "1.0.0", "description": "Several", "links": []}
    collections = [common | {"type": "Collection", "id": name, "license": "MIT", "extent": extent} for name in "ab"]

    def answer(request):
        classes = [f"https://api.stacspec.org/v1.0.0/{name}" for name in ("core", "item-search", "collections")]
        links = [{"rel": rel, "href": f"{request.server.url}/collections"} for rel in ("search", "data")]
        root = common | {"type": "Catalog", "id": "api", "conformsTo": classes, "links": links}
        return request.reply(200, root if request.route == "/" else {"collections": collections, "links": []})

    with serve(None, answer) as server, pytest.raises(ll.InputError, match=r"serves 2 .* --collection: a, b$"):
        ll.search(server.url)


def test_scenes_as_a_table_whose_rows_select_them():
    scenes = ll.search([*ITEMS[:3], item(3, **{"eo:cloud_cover": None, "platform": "Sentinel-2B"})])
    table = scenes.to_geopandas()
    assert list(table.id) == ids(scenes) and table.crs == "EPSG:4326"
    assert list(table.time) == [datetime(2023, 1, day, 10) for day in (1, 2, 3, 4)]
    assert list(table.cloud.fillna(-1)) == [0, 1, 2, -1] and table.platform[3] == "sentinel2b"
    assert table.geometry[1].equals(shapely.box(15, 50, 16, 51))
    assert ids(scenes[table.cloud > 0]) == ids(scenes[[1, 2]]) == ["scene-001", "scene-002"]


def test_saving_makes_its_folder_and_refuses_a_name_that_would_not_load(tmp_path):
    scenes = ll.search(ITEMS[:2])
    scenes.save(tmp_path / "new/items.json")
    assert ids(ll.search(tmp_path / "new/items.json")) == ids(scenes)
    with pytest.raises(ll.InputError, match=r"Name a \.json file"):
        scenes.save(tmp_path / "items.parquet")


def test_the_command_saves_items_and_replaces_nothing_else(tmp_path, cli):
    source, out = save_items(tmp_path, ITEMS), tmp_path / "found.json"
    for _ in range(2):
        status, said = cli(
            "search", source, out, "--bbox", "10.2, 50.2, 10.4, 50.4", "--time", "2023-02/2023-03", "--cloud", 60
        )
        assert status == 0 and "15 scenes" in said and ids(ll.search(out)) == MATCHES
    out.write_text("my thesis")
    assert cli("search", source, out)[0] == 2 and out.read_text() == "my thesis"
    assert "not JSON" in cli("search", out)[1]
    assert "Did you mean 'earth-search/sentinel-2-l2a'" in cli("search", "earthsearch/sentinel-2-l2a")[1]


@pytest.mark.parametrize(
    ("typed", "start", "end"),
    [
        ("2023", "2023-01-01", "2023-12-31T23:59:59.999999"),
        (2024, "2024-01-01", "2024-12-31T23:59:59.999999"),
        ("2023-05/2023-07", "2023-05-01", "2023-07-31T23:59:59.999999"),
        ("2023/5/7", "2023-05-07", "2023-05-07T23:59:59.999999"),
        ("20230507/2024", "2023-05-07", "2024-12-31T23:59:59.999999"),
        ("2019-2021", "2019-01-01", "2021-12-31T23:59:59.999999"),
        (("2023-02", "2023-02"), "2023-02-01", "2023-02-28T23:59:59.999999"),
        ("2023-05-07T10:00+02:00/2023-05-07T09:30Z", "2023-05-07T08:00", "2023-05-07T09:30:59.999999"),
        ("2023-05/..", "2023-05-01", None),
    ],
)
def test_the_end_is_inclusive_at_the_precision_typed(typed, start, end):
    span = parse_range(typed)
    assert (span.start, span.end) == (datetime.fromisoformat(start), end and datetime.fromisoformat(end))


def test_every_providers_timestamps_parse():
    spellings = ["2023-01-01T10:32:05Z", "2023-01-02T10:32:02.517000Z", "2023-01-03 10:32:31.719576+00:00"]
    items = [item(number, datetime=text) for number, text in enumerate(spellings)]
    items.append(item(3, datetime=None, start_datetime="2023-01-04T00:00:00Z", end_datetime="2023-01-19T23:59:59Z"))
    assert [scene.time.day for scene in ll.search(items)] == [1, 2, 3, 4]


def test_a_search_near_180_also_asks_on_the_other_side():
    assert [box[::2] for box in query_boxes(shapely.box(179, 0, 181, 1))] == [(179, 180), (-180, -179)]
    assert any(box[0] == -180 for box in query_boxes(shapely.box(179.1, 0, 179.95, 1)))


def flawed_api(items, fault=lambda request, start, limit: False, overlap=0, last_link=10**6):
    """A STAC API that pages by cursor and gives no count."""

    def answer(request):
        url = request.server.url
        if request.route == "/":
            classes = [f"https://api.stacspec.org/v1.0.0/{name}" for name in ("core", "item-search")]
            links = [{"rel": "search", "href": f"{url}/search", "type": "application/geo+json", "method": "POST"}]
            root = {"type": "Catalog", "stac_version": "1.0.0", "id": "api", "description": "Flawed"}
            return request.reply(200, root | {"conformsTo": classes, "links": links})
        start, limit = request.body.get("next", 0), request.body["limit"]
        onward = {
            "rel": "next",
            "href": f"{url}/search",
            "method": "POST",
            "body": request.body | {"next": start + limit - overlap},
        }
        links = [onward] if start + limit < min(len(items), last_link) else []
        page = {"type": "FeatureCollection", "features": items[start : start + limit], "links": links}
        return fault(request, start, limit) or request.reply(200, page)

    return serve(None, answer)


def test_pages_that_are_too_large_are_halved():
    with flawed_api(ITEMS, lambda request, start, limit: limit > 50 and start and request.reply(502)) as server:
        assert ids(ll.search(server.url, collection="own")) == [record["id"] for record in ITEMS]


def test_repeated_items_count_once():
    with flawed_api(ITEMS, overlap=1) as server:
        assert len(ll.search(server.url, collection="own")) == 230


def test_a_rate_limit_is_waited_out_and_a_time_out_is_retried():
    times = []

    def fault(request, start, limit):
        times.append(time.monotonic())
        if len(times) == 2:
            time.sleep(2.5)
        return len(times) == 1 and request.reply(429, headers={"Retry-After": 1})

    with flawed_api(ITEMS, fault) as server, dask.config.set({"landloom.timeout": 2}):
        assert len(ll.search(server.url, collection="own")) == 230
    assert times[1] - times[0] >= 1


def test_a_search_that_is_cut_short_or_keeps_failing_is_an_error():
    with flawed_api(ITEMS, last_link=50) as server, pytest.raises(ll.ReadError, match="stopped paging"):
        ll.search(server.url, collection="own")
    with flawed_api(ITEMS[:200]) as server:
        assert len(ll.search(server.url, collection="own")) == 200
    with flawed_api(ITEMS, lambda request, *_: request.reply(503)) as server, pytest.raises(ll.ReadError, match="503"):
        ll.search(server.url, collection="own")


def test_headers_reach_a_private_catalog(tmp_path):
    save_items(tmp_path, ITEMS[:3])
    with serve(tmp_path, lambda request: request.headers["X-Key"] != "mine" and request.reply(401)) as server:
        assert len(ll.search(f"{server.url}/items.json", storage_options={"headers": {"X-Key": "mine"}})) == 3


def test_a_result_never_claims_dates_that_it_did_not_search():
    found = ll.search(ITEMS, time="2023-02/2023-03")
    assert str(ll.search(found, time="2023").time) == "2023-02-01/2023-03-31" and found[30:].time.start is None


def test_no_query_string_survives_in_a_message():
    assert "KEY" not in str(ll.ReadError("Cannot read http://host/a b/red.tif?api_key=KEY: it is cut off"))
