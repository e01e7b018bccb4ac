"""Composites, whole process, beside odc-stac and stackstac."""

import json
import os
import shutil
import sys
import urllib.request
from dataclasses import dataclass, replace
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr
from archive import Archive
from floors import decoding_scenes, encoding_zarr, floor, needed_blocks
from harness import LANDLOOM, PEERS, REPEATS, Result, time_process
from peers.composite import BANDS, indices
from rasterio.warp import transform_bounds
from serve import slow_server

SIXTEEN = ",".join(indices(*np.arange(1.0, 7)))
PAIR = ("red", "nir")
BOTH_JOBS = ("16 indices", SIXTEEN, 5), ("NDVI", "NDVI", 4)
TUNED = (("odc-tuned",),)
ARCHIVES = {
    "three months": Archive(seed=2),
    "six months": Archive(counts=(7, 12, 9, 14, 10, 8), seed=1),
    "large": Archive(counts=(13, 10), size=4992, seed=7),
    "small": Archive(counts=(5, 8, 6), size=448, seed=8),
    "ragged": Archive(counts=(11, 6, 13), size=2368, block=512, seed=3),
    "year": Archive(counts=(12,) * 8 + (11,) * 4, size=1024, seed=4, bands=PAIR),
    "two zones": Archive(counts=(10, 10), seed=5, bands=PAIR, two_zones=True),
}
PYTHON = """
import json, sys, landloom as ll
items, out, bands, settings = *sys.argv[1:4], json.loads(sys.argv[4])
ll.write(ll.composite(ll.search(items, bbox=settings.pop("bbox", None)), bands.split(","), **settings), out)
"""
# What an expert sets for reading COGs over a network.
REMOTE = {
    "DASK_NUM_WORKERS": "16",
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
}


@dataclass
class Bench:
    work: Path
    quick: bool

    def archive(self, name, archive=None):
        archive = archive or ARCHIVES[name]
        if self.quick:
            archive = replace(archive, size=256, counts=tuple(1 + count // 6 for count in archive.counts))
        return archive.write(self.work / f"{name.replace(' ', '-')}{'-quick' * self.quick}")

    def time(self, command, out, **options):
        return time_process(command, before=lambda: shutil.rmtree(out, ignore_errors=True), **options)

    def command(self, items, bands, settings, **timing):
        out, options = self.work / "ours.zarr", [f"--{name}={value}" for name, value in settings.items()]
        return self.time([*LANDLOOM, "composite", items, out, "--bands", bands, *options], out, **timing)

    def python(self, items, bands, settings):
        out = self.work / "ours.zarr"
        return self.time([sys.executable, "-c", PYTHON, items, out, bands, json.dumps(settings)], out)

    def theirs(self, peer, items, bands, *options, **timing):
        out = self.work / "theirs.zarr"
        command = [sys.executable, PEERS / "composite.py", peer, items, out, *["--ndvi"] * (bands == "NDVI"), *options]
        return self.time(command, out, **{"repeats": min(2, REPEATS), **timing})

    def agreement(self, least=0.9999):
        """The share of pixels on which the two latest stores agree, in the variable where that is lowest."""
        ours, theirs = (xr.open_zarr(self.work / f"{name}.zarr") for name in ("ours", "theirs"))
        assert ours.sizes["time"] == theirs.sizes["time"]
        ours, theirs = xr.align(ours, theirs.assign_coords(time=ours.time))
        assert ours.NDVI.notnull().mean() > 0.3
        same = {name: da.isclose(ours[name].data, theirs[name].data, 1e-4, 1e-5, True).mean() for name in theirs}
        [same] = da.compute(same)
        assert min(same.values()) >= least, same
        return {"pixels equal": round(float(min(same.values())), 5)}

    def compare(self, case, items, bands, target, settings=None, theirs=(), peers=TUNED, least=0.9999):
        """Both of our routes beside the fastest of some peers. Each of those has its name and its own options."""
        settings, timings = settings or {}, {}
        command = self.command(items, bands, settings)
        for peer, *options in peers:
            timings[" ".join([peer, *options])] = self.theirs(peer, items, bands, *theirs, *options)
            notes = self.agreement(least)
        python = self.python(items, bands, settings)
        assert self.agreement(least) == notes
        fastest = min(timings, key=lambda name: timings[name].seconds)
        return Result(case, command, fastest, timings[fastest], target, notes, python, self.limit(items, bands))

    def limit(self, items, bands):
        return floor(decoding_scenes(items, assets(bands)), encoding_zarr(self.work / "ours.zarr"))


def assets(bands):
    return PAIR if bands == "NDVI" else BANDS


def cases(work, quick):
    bench = Bench(work, quick)
    yield from main_job(bench)
    yield from usual_pipelines(bench)
    yield from over_http(bench)
    yield from other_archives(bench)


def main_job(bench):
    items = bench.archive("six months")
    for label, bands, target in BOTH_JOBS:
        result = bench.compare(f"{label}, six months", items, bands, target)
        cold = bench.command(items, bands, {}, env={"JAX_ENABLE_COMPILATION_CACHE": "false"})
        yield replace(result, notes=result.notes | {"first run s": round(cold.seconds, 2)})
        yield bench.compare(f"{label}, large", bench.archive("large"), bands, target)
        yield bench.compare(f"{label}, small", bench.archive("small"), bands, 1)
    # GDAL's shortcut in placing pixels picks a neighbour now and then.
    yield bench.compare("NDVI, reprojected", items, "NDVI", 5, {"crs": "EPSG:6677"}, ["--crs", "EPSG:6677"], least=0.9)


def usual_pipelines(bench):
    items = bench.archive("three months")
    yield (tuned := bench.compare("16 indices, three months", items, SIXTEEN, 5))
    for peer in "odc", "stackstac":
        theirs = bench.theirs(peer, items, SIXTEEN, repeats=1)
        yield replace(tuned, peer=peer, theirs=theirs, target=12, notes=bench.agreement())


def over_http(bench):
    local = bench.archive("three months")
    with slow_server(local.parent, 40) as url:
        items = bench.work / "remote.json"
        items.write_text(local.read_text().replace(str(local.parent), url))
        for label, bands, target in ("16 indices", SIXTEEN, 4), ("NDVI", "NDVI", 3):
            theirs, python = bench.theirs("odc-tuned", items, bands, env=REMOTE), bench.python(items, bands, {})
            bench.agreement()
            urllib.request.urlopen(f"{url}/traffic").close()
            ours = bench.command(items, bands, {})
            with urllib.request.urlopen(f"{url}/traffic") as answer:
                traffic = {name: total / REPEATS for name, total in json.load(answer).items()}
            needed = sum(len(content) for content, *_ in needed_blocks(local, assets(bands)))
            notes = {"requests": round(traffic["requests"]), "fetched / needed": round(traffic["bytes"] / needed, 3)}
            case, notes = f"{label} over HTTP, 40 ms", notes | bench.agreement()
            yield Result(case, ours, "odc-tuned, 16 threads", theirs, target, notes, python, bench.limit(local, bands))


def other_archives(bench):
    both = (("odc-tuned",), ("stackstac-tuned",))
    yield bench.compare("16 indices, 2368² in 512-pixel blocks", bench.archive("ragged"), SIXTEEN, 5)
    inner = (400300, 4297900, 402100, 4299700) if bench.quick else (403300, 4280500, 419800, 4296700)
    box, months = ",".join(map(str, transform_bounds(32654, 4326, *inner))), bench.archive("six months")
    yield bench.compare("NDVI, an area off the block lattice", months, "NDVI", 4, {"bbox": box}, ["--bbox", box])
    year, zones, zone = bench.archive("year"), bench.archive("two zones"), "EPSG:32654"
    yield bench.compare("NDVI, a year of 140 scenes", year, "NDVI", 3, {"period": "year"}, ["--period", "YS"], both)
    yield bench.compare("NDVI, two UTM zones", zones, "NDVI", 3, {"crs": zone}, ["--crs", zone], both, least=0.9)
    if data := os.environ.get("LANDLOOM_TEST_DATA"):
        real = Archive(
            counts=(9, 12, 10, 11), seed=6, bands=PAIR, texture=Path(data, "s2_l2a_texture/alberta_2019-05-22")
        )
        yield bench.compare("NDVI, real texture", bench.archive("texture", real), "NDVI", 4)
        tiny = [(peer, "--time-chunk", size) for (peer,) in both for size in ("1", "128")]
        flanders = Path(data, "s2_l2a_flanders/stac/items.json")
        yield bench.compare("16 indices, Flanders' tiny files", flanders, SIXTEEN, 2, {}, ["--offset", "0"], tiny, 0.99)
