"""Composites, whole process, beside odc-stac and stackstac."""

import json
import os
import shutil
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
import xarray as xr
from archive import Archive
from harness import LANDLOOM, PEERS, REPEATS, Result, time_call, time_process
from peers.composite import BANDS, CLEAR, indices
from rasterio.warp import transform_bounds
from serve import slow_server

from landloom.store.chunks import compress

SIXTEEN = ",".join(indices(*np.arange(1.0, 7)))
PAIR = ("red", "nir")
ARCHIVES = {
    "three months": Archive(seed=2),
    "six months": Archive(counts=(7, 12, 9, 14, 10, 8), seed=1),
    "ragged": Archive(counts=(11, 6, 13), size=2368, block=512, seed=3),
    "year": Archive(counts=(12,) * 8 + (11,) * 4, size=1024, seed=4, bands=PAIR),
    "two zones": Archive(counts=(10, 10), seed=5, bands=PAIR, two_zones=True),
}
PYTHON = (
    "import sys, landloom as ll; ll.write(ll.composite(ll.search(sys.argv[1]), sys.argv[3].split(',')), sys.argv[2])"
)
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

    def ours(self, items, bands, *options, python=False, **timing):
        out = self.work / "ours.zarr"
        command = [*LANDLOOM, "composite", items, out, "--bands", bands, *options]
        return self.time([sys.executable, "-c", PYTHON, items, out, bands] if python else command, out, **timing)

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
        same = {name: np.isclose(ours[name], theirs[name], 1e-4, 1e-5, equal_nan=True).mean() for name in theirs}
        assert min(same.values()) >= least, same
        return {"pixels equal": round(float(min(same.values())), 5)}

    def compare(self, case, items, bands, target, ours=(), theirs=(), peers=(("odc-tuned",),), least=0.9999):
        mine, timings = self.ours(items, bands, *ours), {}
        for peer, *options in peers:
            timings[" ".join([peer, *options])] = self.theirs(peer, items, bands, *theirs, *options)
            notes = self.agreement(least)
        fastest = min(timings, key=lambda name: timings[name].seconds)
        whole = "--bbox" not in ours
        return Result(
            case, mine, fastest, timings[fastest], target, notes | (self.limit(items, bands) if whole else {})
        )

    def limit(self, items, bands):
        """Seconds to decode the blocks that have a clear pixel and to encode the latest result, and nothing else."""
        blocks, cube = needed_blocks(items, bands), xr.open_zarr(self.work / "ours.zarr").load()
        chunks = [p[y : y + 1024, x : x + 1024] for v in cube.values() for p in v.values
                  for y in range(0, p.shape[0], 1024) for x in range(0, p.shape[1], 1024)]  # fmt: skip

        def decode(block):
            content, shape, dtype = block
            pixels = np.frombuffer(imagecodecs.deflate_decode(content, out=int(np.prod(shape)) * dtype.itemsize), dtype)
            imagecodecs.delta_decode(pixels.reshape(shape), axis=1)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            timing, _ = time_call(
                lambda: (list(pool.map(decode, blocks)), list(pool.map(lambda chunk: len(compress(chunk)), chunks))),
                repeats=2,
            )
        return {"limit s": round(timing.seconds, 2)}


def needed_blocks(items, bands):
    """The content, shape and type of each quality block, and of each band's blocks that are not all hidden."""
    blocks = []
    for item in json.loads(Path(items).read_text())["features"]:
        paths = {name: Path(items).parent / asset["href"] for name, asset in item["assets"].items()}
        clear = np.isin(tifffile.imread(paths["scl"]), CLEAR)
        for name in ["scl", *(PAIR if bands == "NDVI" else BANDS)]:
            with tifffile.TiffFile(paths[name]) as tiff:
                page, content = tiff.pages.first, paths[name].read_bytes()
                side = page.tilewidth * len(clear) // page.imagelength
                for (row, col), start, size in zip(
                    np.ndindex(page.chunked), page.dataoffsets, page.databytecounts, strict=True
                ):
                    if name == "scl" or clear[row * side :, col * side :][:side, :side].any():
                        blocks.append((content[start : start + size], page.chunks, page.dtype))
    return blocks


def cases(work, quick):
    bench = Bench(work, quick)
    yield from main_job(bench)
    yield from usual_pipelines(bench)
    yield from over_http(bench)
    yield from other_archives(bench)


def main_job(bench):
    items = bench.archive("six months")
    for label, bands, target in ("16 indices", SIXTEEN, 5), ("NDVI", "NDVI", 4):
        result = bench.compare(f"{label}, six months", items, bands, target)
        cold = bench.ours(items, bands, env={"JAX_ENABLE_COMPILATION_CACHE": "false"})
        yield replace(result, notes=result.notes | {"first run s": round(cold.seconds, 2)})
        ours = bench.ours(items, bands, python=True)
        yield replace(
            result, case=f"{label}, six months, from Python", ours=ours, notes=result.notes | bench.agreement()
        )
    moved = ["--crs", "EPSG:6677"]  # GDAL's shortcut in placing pixels picks a neighbour now and then
    yield bench.compare("NDVI, reprojected", items, "NDVI", 5, moved, moved, least=0.9)


def usual_pipelines(bench):
    items = bench.archive("three months")
    ours = bench.ours(items, SIXTEEN)
    for peer, target in {"odc-tuned": 5, "odc": 12, "stackstac": 12}.items():
        theirs = bench.theirs(peer, items, SIXTEEN, repeats=1)
        yield Result("16 indices, three months", ours, peer, theirs, target, bench.agreement())


def over_http(bench):
    local = bench.archive("three months")
    with slow_server(local.parent, 40) as url:
        items = bench.work / "remote.json"
        items.write_text(local.read_text().replace(str(local.parent), url))
        for label, bands, target in ("16 indices", SIXTEEN, 4), ("NDVI", "NDVI", 3):
            theirs = bench.theirs("odc-tuned", items, bands, env=REMOTE)
            urllib.request.urlopen(f"{url}/traffic").close()
            ours = bench.ours(items, bands, repeats=3)
            with urllib.request.urlopen(f"{url}/traffic") as answer:
                traffic = json.load(answer)
            needed = sum(len(content) for content, *_ in needed_blocks(local, bands))
            notes = {"requests": traffic["requests"] // 3, "fetched / needed": round(traffic["bytes"] / 3 / needed, 3)}
            yield Result(
                f"{label} over HTTP, 40 ms", ours, "odc-tuned, 16 threads", theirs, target, notes | bench.agreement()
            )


def other_archives(bench):
    both = (("odc-tuned",), ("stackstac-tuned",))
    ragged = bench.archive("ragged")
    yield bench.compare("16 indices, 2368² in 512-pixel blocks", ragged, SIXTEEN, 5)
    inner = (400300, 4297900, 402100, 4299700) if bench.quick else (403300, 4280500, 419800, 4296700)
    box = ["--bbox", ",".join(map(str, transform_bounds(32654, 4326, *inner)))]
    yield bench.compare("NDVI, an area off the block lattice", bench.archive("six months"), "NDVI", 4, box, box)
    yield bench.compare(
        "NDVI, a year's median of 140 scenes",
        bench.archive("year"),
        "NDVI",
        3,
        ["--period", "year"],
        ["--period", "YS"],
        both,
    )
    zone = ["--crs", "EPSG:32654"]
    yield bench.compare("NDVI, two UTM zones", bench.archive("two zones"), "NDVI", 3, zone, zone, both, least=0.9)
    if data := os.environ.get("LANDLOOM_TEST_DATA"):
        real = Archive(
            counts=(9, 12, 10, 11), seed=6, bands=PAIR, texture=Path(data, "s2_l2a_texture/alberta_2019-05-22")
        )
        yield bench.compare("NDVI, real texture", bench.archive("texture", real), "NDVI", 4)
        tiny = [(peer, "--time-chunk", size) for (peer,) in both for size in ("1", "128")]
        flanders = Path(data, "s2_l2a_flanders/stac/items.json")
        yield bench.compare("16 indices, Flanders' tiny files", flanders, SIXTEEN, 2, (), ["--offset", "0"], tiny, 0.99)
