"""The continental job: a trained climate network, then its SOM types, over Africa and Arabia on a dask cluster.

The normals are ERA5's at 0.5°, resampled to 1/84°: they have a 1.3 km grid's size, and none of its detail. They come
from LANDLOOM_TEST_DATA; without that, and with --quick, the study's synthetic planet takes their place. The network is
mapped once undisturbed, and once killed with all its workers and resumed.
"""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from harness import LANDLOOM, Result, Timing
from odc.geo.geobox import GeoBox
from threadpoolctl import threadpool_limits

import landloom as ll
from landloom import limits
from landloom.cube.climate import UNITS, estimated_pet, plan_climate
from landloom.kernels.runtime import PRECISION, jax, jit
from landloom.plan import Variable
from landloom.store.record import Record
from landloom.studies.climate.cover import IGBP
from landloom.studies.climate.demo import make_demo
from landloom.studies.climate.methods import fit_types

CONTINENT, QUARTER = (-20, -36, 60, 38), (5, 0, 35, 30)
CELLS_A_DEGREE = 84
LEAST_LAND = 20_000_000


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mb: float  # of the client, the scheduler and all workers together
    said: str


def cases(work, quick):
    (tmean, prec, cover), origin = inputs(work, quick)
    work = work / ("quick" if quick else origin.split()[0])
    network = train(work, tmean, prec, cover, quick)
    stores = {box: work / f"normals-{box[0]}.zarr" for box in (CONTINENT, QUARTER)}
    land = {box: resample(store, tmean, prec, cover, box, quick) for box, store in stores.items()}
    assert land[CONTINENT] >= LEAST_LAND or origin.startswith("synthetic")

    small = predict(work / "model", stores[QUARTER], work / "small.zarr")
    clean = predict(work / "model", stores[CONTINENT], work / "cover.zarr")
    check(network, stores[CONTINENT], work / "cover.zarr")
    predict(work / "model", stores[CONTINENT], work / "resumed.zarr", kill_at=0.4)
    kept = np.count_nonzero(Record.open(str(work / "resumed.zarr"), None).done)
    resumed = predict(work / "model", stores[CONTINENT], work / "resumed.zarr", resume=True)
    assert f"{kept} were already finished" in resumed.said, resumed.said
    assert same_chunks(work / "cover.zarr/prediction", work / "resumed.zarr/prediction")
    types = predict(work / "types-model", stores[CONTINENT], work / "types.zarr")

    cores, pixels, peak = limits.threads(), land[CONTINENT], matmul_peak()
    least_seconds = pixels * operations(network) / peak
    notes = {
        "normals": origin,
        "Mpx/s a core": f"{pixels / clean.seconds / cores / 1e6:.3f}",
        "share of peak": f"{least_seconds / clean.seconds:.0%} of {peak / 1e9:.0f} GFLOP/s on {cores} cores",
        "the same without start-up": f"{least_seconds / float(re.search(r' in ([0-9.]+) s', clean.said)[1]):.0%}",
        "Mpx a CPU second": f"{pixels / clean.cpu_seconds / 1e6:.3f}",
        "memory": f"{clean.peak_mb / 1024:.2f} GB, and {small.peak_mb / 1024:.2f} GB for {land[QUARTER]:,} pixels",
        "killed": f"with {kept} tiles finished, resumed in {resumed.seconds:.1f} s to the same bytes",
        "SOM types": f"{pixels / types.seconds / cores / 1e6:.2f} Mpx/s a core, {types.peak_mb / 1024:.2f} GB",
    }
    case = f"Climate network over {pixels:,} land pixels, whole command on a local cluster"
    yield Result(
        case, Timing(clean.seconds, clean.peak_mb), "its arithmetic at peak", Timing(least_seconds), 0.6, notes
    )


def inputs(work, quick):
    data = Path(os.environ.get("LANDLOOM_TEST_DATA", "no data"))
    if data.is_dir() and not quick:
        names = "era5_normals/tmean.tif", "era5_normals/prec.tif", "mcd12c1_landcover/igbp_2019_0p05.tif"
        return [data / name for name in names], "ERA5 at 0.5°, resampled"
    if not (work / "igbp.tif").exists():
        make_demo(work)
    return [work / name for name in ("tmean.tif", "prec.tif", "igbp.tif")], "synthetic"


def train(work, tmean, prec, cover, quick):
    """The blog's network, for fewer epochs than in the study: mapping takes as long whatever the weights."""
    if not (work / "types-model").exists():
        codes = [code for codes, _ in IGBP.values() for code in codes]
        shares = {"like": tmean, "resampling": {"c": "fractions"}, "classes": {"c": codes}}
        layers = ll.features(ll.climate.normals(tmean, prec), {"c": cover}, **shares)
        table = layers.compute().sel(y=slice(90, -60)).to_dataframe()
        for name, (pooled, _) in IGBP.items():
            table[name] = table[[f"c_{code}" for code in pooled]].sum(axis=1)
        table = table[table[list(IGBP)].sum(axis=1) > 0].reset_index(drop=True)
        network = ll.models.ClimateNet(epochs=1 if quick else 4).fit(table, list(IGBP), ["tmean_*", "prec_*", "pet_*"])
        network.save(work / "model")
        fit_types(network, table).save(work / "types-model")
    return ll.models.load(work / "model")


def resample(store, tmean, prec, cover, box, quick):
    """Write the normals of a box's land, unless they are there already, and count its pixels."""
    grid = GeoBox.from_bbox(box, "EPSG:4326", resolution=1 / (16 if quick else CELLS_A_DEGREE))
    variables = {name: Variable(("month",), attrs={"units": unit}) for name, unit in UNITS.items()}
    methods = {"tmean": "bilinear", "prec": "bilinear", "land": "nearest"}
    series = {"tmean": tmean, "prec": prec}
    plan = plan_climate(on_land, variables, series, {"land": cover}, like=grid, resampling=methods)
    ll.write(plan, store, tile=256 if quick else None, progress=False)
    return int(ll.open(store).tmean.sel(month=1).count())


def on_land(months):
    months["pet"] = estimated_pet(months)
    return {name: np.where(months["land"] > 0, months[name], np.float32("nan")) for name in UNITS}


def predict(model, normals, out, *, kill_at=None, resume=False):
    """Run the command, watching its processes. With `kill_at`, kill them all once that share of the tiles is done."""
    if not resume:
        shutil.rmtree(out, ignore_errors=True)
    command = [*LANDLOOM, "predict", model, normals, out, "--cluster", "local", "--workers", str(limits.threads())]
    with tempfile.TemporaryFile("w+") as log:
        start, peak, used = time.perf_counter(), 0, {}
        job = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [client := psutil.Process(job.pid), *client.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
                used |= {process.pid: sum(process.cpu_times()[:2]) for process in family}
            if kill_at and (record := Record.open(str(out), None)) and record.share >= kill_at:
                os.killpg(job.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                job.wait(0.2)
        seconds = time.perf_counter() - start
        log.seek(0)
        said = log.read()
    assert job.returncode == (-signal.SIGKILL if kill_at else 0), said
    return Run(seconds, sum(used.values()), peak / 2**20, said)


def check(network, normals, mapped):
    """The map's widest row of land equals the model's answer for the same pixels as a table."""
    cube = ll.open(mapped)
    widest = {"y": [int(cube.prediction[0].count("x").values.argmax())]}
    expected = network.predict(ll.features(normals).isel(widest).compute().to_dataframe())
    assert np.isfinite(expected).any()
    np.testing.assert_allclose(
        cube.prediction.isel(widest).values.reshape(len(network.classes), -1).T, expected, atol=1e-5
    )


def same_chunks(first, second):
    names = [sorted(path.relative_to(root) for path in root.rglob("*") if path.is_file()) for root in (first, second)]
    return names[0] == names[1] and all((first / n).read_bytes() == (second / n).read_bytes() for n in names[0])


def operations(network):
    """Floating-point operations in one pixel's convolution and two dense layers. Thresholds and pooling are free."""
    sizes = {name: network.weights[f"{name}.weight"].size for name in ("convolution", "biome", "cover")}
    return 2 * (sizes["convolution"] * 8 * 12 + sizes["biome"] + sizes["cover"])


def matmul_peak():
    """The best rate of float32 matrix products with every core busy, by NumPy or XLA, at any of a few sizes."""
    product, cores, best = jit(lambda a, b: jax.numpy.matmul(a, b, precision=PRECISION)), limits.threads(), 0
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores) as pool:
        for size in (512, 1024, 2048):
            matrix, repeats = np.random.default_rng(0).random((size, size), np.float32), (2048 // size) ** 3
            for multiply, a in ((np.matmul, matrix), (product, jax.device_put(matrix))):
                for _ in range(4):
                    start = time.perf_counter()
                    list(pool.map(repeat, [multiply] * cores, [a] * cores, [repeats] * cores))
                    best = max(best, cores * repeats * 2 * size**3 / (time.perf_counter() - start))
    return best


def repeat(multiply, matrix, times):
    for _ in range(times):
        np.asarray(multiply(matrix, matrix))
