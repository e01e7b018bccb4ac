"""Tasks and memory follow the output and the workers, never the size of the input."""

import copy
import time
import tracemalloc

import numpy as np
import pytest
import xarray as xr

import landloom as ll
from landloom.lazy import lazy_cube
from landloom.store.folder import Folder
from support import jobs
from support.archives import make_item, save_items
from support.web import serve


def test_ten_times_the_scenes_make_no_more_tasks_and_a_dry_run_touches_no_asset(tmp_path, cli):
    first = make_item(tmp_path, "scene", "2023-01-01", {"red": np.full((160, 160), 2000)})

    def year(count):
        for number in range(count):
            item = copy.deepcopy(first) | {"id": f"scene{number}"}
            when = np.datetime64("2023-01-01T01:30:00") + np.timedelta64(number * 364 * 24 // count, "h")
            item["properties"]["datetime"] = f"{when}Z"
            yield item

    cubes = [ll.composite(ll.search(save_items(tmp_path, year(count))), ["red"], tile=16) for count in (100, 1000)]
    assert [ll.dry_run(cube).tasks for cube in cubes] == [100 * 12] * 2
    assert len(cubes[0].__dask_graph__()) == len(cubes[1].__dask_graph__()) <= 1 + 3 * 100 * 12
    with serve(tmp_path) as server:
        items = save_items(tmp_path, year(100), server.url)
        status, output = cli("composite", items, tmp_path / "out.zarr", "--bands=red", "--dry-run")
    assert status == 0 and "160 × 160 pixels" in output
    assert not server.log and not (tmp_path / "out.zarr").exists()


@pytest.mark.parametrize("change", [lambda cube: cube, lambda cube: cube + 1], ids=["plan", "dask graph"])
def test_computing_does_not_run_ahead_of_a_slow_store(tmp_path, monkeypatch, change):
    put = Folder.put
    monkeypatch.setattr(Folder, "put", lambda folder, objects: (time.sleep(0.004), put(folder, objects)))
    cube = change(lazy_cube(jobs.ramp(10 * 512, 12 * 512, tile=512)))
    tracemalloc.start()
    with ll.cluster("threads", workers=2):
        ll.write(cube, tmp_path / "out.zarr", progress=False)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < cube.nbytes / 4
    assert xr.open_zarr(tmp_path / "out.zarr")["ramp"][0, -1, -1] == cube["ramp"][0, -1, -1]
