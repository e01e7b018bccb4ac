"""Composites on worker processes, through a real S3 server and a real Dask Gateway."""

import getpass

import dask
import numpy as np
import pytest
import requests
import xarray as xr

import landloom as ll
from landloom.clusters.running import active_client
from landloom.store.folder import Folder
from support.archives import cloudy_archive, quietly, save_items
from support.faults import objects
from support.jobs import ramp
from support.services import SECRET, free_ports, gateway, wait_for


@pytest.fixture(scope="module")
def archive(s3, tmp_path_factory):
    """Items whose files only the holder of the keys can read, and their monthly NDVI."""
    folder = tmp_path_factory.mktemp("archive")
    items, truth = cloudy_archive(folder)
    s3.fs.put(f"{folder}/", f"{s3.bucket}/{folder.name}/", recursive=True)
    medians = np.stack([quietly(np.nanmedian, month) for month in np.split(truth["NDVI"], [3])])
    return save_items(folder, items, f"{s3.bucket}/{folder.name}"), medians


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with gateway(tmp_path_factory.mktemp("gateway")) as settings:
        yield settings


def running_clusters():
    address = dask.config.get("gateway.address")
    return requests.get(f"{address}/api/v1/clusters/", auth=(getpass.getuser(), ""), timeout=30).json()


def test_local_workers_read_and_write_s3_with_storage_options(s3, archive, tmp_path):
    items, medians = archive
    cube = ll.composite(ll.search(items, storage_options=s3.options), ["NDVI"], tile=16)
    out, doubled = f"{s3.bucket}/local.zarr", f"{s3.bucket}/doubled.zarr"
    with ll.cluster("local", workers=2) as client:
        ll.write(cube, out, storage_options=s3.options, shards=32)
        assert set(client.run(lambda dask_worker: dask_worker.state.transfer_incoming_count_total).values()) == {0}
        ll.write(ll.open(out, storage_options=s3.options)[["NDVI"]] * 2, doubled, storage_options=s3.options)
        np.testing.assert_allclose(cube["NDVI"].compute(), medians, atol=1e-5)
    np.testing.assert_allclose(xr.open_zarr(doubled, storage_options=s3.options)["NDVI"], 2 * medians, atol=1e-5)
    ll.write(cube, tmp_path / "threads.zarr", shards=32)
    stored = objects(out, s3.options)
    assert stored == objects(tmp_path / "threads.zarr")
    assert not any(SECRET.encode() in content for content in stored.values())


@pytest.mark.parametrize("fault", ["no keys", "wrong keys", "server down"])
def test_a_store_that_cannot_be_reached_gives_a_message(s3, fault, monkeypatch, tmp_path):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    nowhere = {
        "endpoint_url": f"http://127.0.0.1:{free_ports(1)[0]}",
        "config_kwargs": {"retries": {"max_attempts": 0}},
    }
    options, advice = {
        "no keys": ({"endpoint_url": s3.options["endpoint_url"]}, "Check the keys"),
        "wrong keys": (s3.options | {"secret": "wrong"}, "Check the keys"),
        "server down": (s3.options | nowhere, "Could not connect.*Run it again"),
    }[fault]
    with dask.config.set({"landloom.retries": 0}), pytest.raises(ll.LandloomError, match=advice):
        ll.write(ramp(8, 8), f"{s3.bucket}/never.zarr", storage_options=options)


def test_a_write_to_a_stalled_server_is_not_abandoned_early(s3):
    fs, _ = Folder(s3.bucket, s3.options | {"config_kwargs": {"max_pool_connections": 7}}).resolve()
    assert fs.exists(f"{s3.bucket}/ready")
    assert (fs.s3.meta.config.read_timeout, fs.s3.meta.config.max_pool_connections) == (120, 7)


def test_gateway_workers_that_join_late_get_the_keys_with_no_environment_option(s3, archive, hub, monkeypatch):
    items, medians = archive
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    s3.fs.clear_instance_cache()
    with dask.config.set(hub):
        with pytest.raises(KeyboardInterrupt), ll.cluster("gateway", workers=1, threads=2) as client:
            [first] = client.nthreads()
            client.cluster.scale(2)
            client.wait_for_workers(2)
            client.retire_workers([first])
            assert first not in client.nthreads() and set(client.nthreads().values()) == {2}
            ll.write(ll.composite(ll.search(items), ["NDVI"], tile=32), f"{s3.bucket}/gateway.zarr")
            raise KeyboardInterrupt
        assert active_client() is None
        wait_for(lambda: not running_clusters(), "the Gateway to stop the cluster")
    stored = xr.open_zarr(f"{s3.bucket}/gateway.zarr", storage_options=s3.options)
    np.testing.assert_allclose(stored["NDVI"], medians, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"), [({"image": "mine"}, "Choose from: threads"), ({"threads": 99}, "refused.*<= 2")]
)
def test_gateway_options_are_checked_against_the_hubs_own(hub, options, message):
    with dask.config.set(hub):
        with pytest.raises(ll.InputError, match=message), ll.cluster("gateway", **options):
            pass
        assert not running_clusters()


def test_the_command_line_adapts_a_gateway_cluster_from_nothing(hub, cli, tmp_path):
    items, truth = cloudy_archive(tmp_path, ["2023-05-03"])
    arguments = ["composite", save_items(tmp_path, items), tmp_path / "out.zarr", "--bands=NDVI"]
    with dask.config.set(hub):
        status, output = cli(*arguments, "--cluster=gateway", "--workers=0:1")
    assert status == 0, output
    np.testing.assert_allclose(xr.open_zarr(tmp_path / "out.zarr")["NDVI"], truth["NDVI"], atol=1e-5)
