"""How planning, memory and speed change with the size of a job and of a cluster.

    python benchmarks/scaling.py OUT [--cluster local] [--workers 1,2] [--storage s3://bucket/scratch] [--quick]

It writes OUT/scaling.json and OUT/scaling.png. Workers on other machines need --storage, a place that they can all
reach. Every archive here is synthetic, and the figures for many cores and for Europe are projections.
"""

import argparse
import copy
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import scaling_archives as archives
from harness import LANDLOOM, Result, Timing, time_call, time_process

import landloom as ll
from landloom.cube.compositing import plan_composite

EUROPE_KM2 = 10_180_000
TILE_KM2 = 10.24**2


def measure(work, quick, where="local", sizes=(1, 2), storage=None):
    side, passes = (1024, 2) if quick else (2048, 12)
    small, large = archives.imagery(work / "imagery", side, passes, storage)
    out = storage or str(work)
    figures = {"cluster": where, "passes_per_month": passes, "cores_here": os.cpu_count()}
    figures["workers"] = [run_workers(where, size, small, large, out) for size in sizes]
    figures["dispatch"] = dispatch(where, sizes[-1], archives.catalog(work, 4 if quick else 100), out)
    figures["planning"] = [planning(work, tiles) for tiles in ((4, 40) if quick else (100, 1000))]
    if storage is None:
        figures["memory"] = [memory(work, items, area) for items, area in ((small, 1), (large, 10))]
    return figures | {"projection": project(figures)}


@contextmanager
def workers(where, size):
    """A cluster with all its workers up. Local ones have a thread each, and share as many cores with the client."""
    if where != "local":
        size = None if ":" in where else size
        with ll.cluster(where, size) as client:
            client.wait_for_workers(size or 1)
            yield client
        return
    with held_to(size), ll.cluster("local", size, threads=1) as client:
        yield client


@contextmanager
def held_to(cores):
    """Keep this process's threads, and the processes that it starts, to this many cores. Only Linux can."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return

    def allow(chosen):
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), chosen)

    allowed = sorted(os.sched_getaffinity(0))
    allow(allowed[:cores])
    try:
        yield
    finally:
        allow(allowed)


def run_workers(where, size, small, large, out):
    """Monthly NDVI medians of the large area. The small one goes first, so that kernels are compiled."""

    def write(items):
        plan = plan_composite(ll.search(items), ["NDVI"])
        return time_call(partial(ll.write, plan, f"{out}/ndvi.zarr", overwrite=True, progress=False), repeats=1)

    def peak_mb():
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values()
        return max(peaks) / (2**20 if sys.platform == "darwin" else 2**10)

    with workers(where, size) as client:
        write(small)
        timing, written = write(large)
        threads = client.nthreads()
        moved = client.run(lambda dask_worker: dask_worker.state.transfer_incoming_count_total)
        return {
            "workers": len(threads),
            "threads": sum(threads.values()),
            "tiles": written.tiles,
            "seconds": timing.seconds,
            "transfers_between_workers": sum(moved.values()),
            "worker_peak_mb": peak_mb(),
        }


def dispatch(where, size, catalog, out):
    """Tiles a second through the client and the scheduler, for real tasks that workers unpack and do not run."""

    def stand_in(task):
        return {"NDVI": np.full((1, 1), np.nan, "f4"), "count": np.zeros((1, 1), "u2")}

    real = plan_composite(ll.search(catalog, time="2023-01/2023-03"), ["NDVI"], touch_files=False)
    plan = copy.copy(real)
    plan.task = lambda *arguments: partial(stand_in, real.task(*arguments))
    with workers(where, size):
        started = time.process_time()
        timing, written = time_call(
            partial(ll.write, plan, f"{out}/stand-in.zarr", overwrite=True, progress=False), repeats=1
        )
        client_ms = 1000 * (time.process_time() - started) / written.tiles
    return {"tiles": written.tiles, "tiles_per_second": written.tiles / timing.seconds, "client_ms_per_tile": client_ms}


def planning(work, tiles):
    """A whole process that reads a year's items, plans monthly NDVI over them and estimates the job."""
    command = [*LANDLOOM, "composite", archives.catalog(work, tiles), work / "unused.zarr", "--bands=NDVI", "--dry-run"]
    return {"items": tiles * archives.PASSES_PER_YEAR, **asdict(time_process(command, repeats=1))}


def memory(work, items, area):
    """A whole process that writes monthly NDVI on its own threads."""
    command = [*LANDLOOM, "composite", items, work / "memory.zarr", "--bands=NDVI", "--overwrite"]
    return {"area": area, **asdict(time_process(command, repeats=1))}


def project(figures):
    """Arithmetic on the largest cluster's run. Reading over a network, and reprojecting, would add to it."""
    run = figures["workers"][-1]
    core_seconds = run["seconds"] * run["threads"] / run["tiles"]
    tiles = round(12 * EUROPE_KM2 / TILE_KM2)
    return {
        "core_seconds_per_tile": core_seconds,
        "cores_fed": round(figures["dispatch"]["tiles_per_second"] * core_seconds),
        "europe_year_tiles": tiles,
        "europe_year_core_hours": tiles * core_seconds / 3600,
    }


def plot(figures, path):
    from matplotlib.figure import Figure

    page = Figure(figsize=(11, 3.6), layout="constrained")
    speed, planned, held = page.subplots(1, 3)
    runs, plans, areas = figures["workers"], figures["planning"], figures.get("memory", [])
    for axes, x, y, ideal in (
        (speed, [run["threads"] for run in runs], [run["tiles"] / run["seconds"] for run in runs], "in proportion"),
        (planned, [plan["items"] for plan in plans], [plan["seconds"] for plan in plans], "in proportion"),
    ):
        axes.plot(x, y, "o-", label="measured")
        axes.plot(x, [y[0] * value / x[0] for value in x], ":", color="grey", label=ideal)
        axes.set(xticks=x, ylim=0)
        axes.legend(frameon=False)
    held.bar_label(held.bar([f"{run['area']}×" for run in areas], [run["peak_mb"] for run in areas], 0.5), fmt="%.0f")
    held.margins(y=0.12)
    speed.set(title=f"NDVI medians on {figures['cluster']} workers", xlabel="Threads", ylabel="Tiles a second")
    planned.set(title="Planning a year", xlabel="Items", ylabel="Seconds, whole process")
    held.set(title="Peak memory on threads", xlabel="Area", ylabel="MB", visible=bool(areas))
    page.savefig(path, dpi=120)


def save(figures, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "scaling.json").write_text(json.dumps(figures, indent=1))
    plot(figures, folder / "scaling.png")


def cases(work, quick):
    figures = measure(work, quick)
    save(figures, work)
    shutil.rmtree(work / "imagery")
    (one, two), (few, many), (small, large) = figures["workers"], figures["planning"], figures["memory"]
    notes = figures["dispatch"] | figures["projection"] | {"transfers": two["transfers_between_workers"]}
    notes["memory_at_ten_times_the_area"] = large["peak_mb"] / small["peak_mb"]
    notes, few = ({name: round(value, 2) for name, value in facts.items()} for facts in (notes, few))
    yield Result("Two workers on two cores", Timing(two["seconds"]), "one on one", Timing(one["seconds"]), 1.8, notes)
    linear = Timing(10 * few["seconds"], 10 * few["peak_mb"])
    planned = Timing(many["seconds"], many["peak_mb"])
    yield Result(f"Planning {many['items']:,} items", planned, f"ten times {few['items']:,}", linear, 1.0, few)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cluster", default="local", help="local, gateway, kubernetes or a scheduler's address")
    parser.add_argument("--workers", default="1,2", help="the sizes to try; a cluster at an address is run as it is")
    parser.add_argument("--storage", help="a URL for the imagery and the outputs, which are left there")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    chosen = parser.parse_args()
    sizes = [None] if ":" in chosen.cluster else [int(size) for size in chosen.workers.split(",")]
    with tempfile.TemporaryDirectory() as work:
        figures = measure(Path(work), chosen.quick, chosen.cluster, sizes, chosen.storage)
    save(figures, chosen.out)
    print(json.dumps(figures, indent=1))
