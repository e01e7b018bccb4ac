"""The demo's steps, each of them one public verb."""

import shlex
from pathlib import Path

import landloom as ll
from landloom.errors import InputError
from landloom.read.locations import Location, absolute, is_local
from landloom.read.tables import write_table
from landloom.studies.demo import folder as folders
from landloom.studies.demo.archive import write_inputs
from landloom.studies.demo.landscape import BANDS, COLORS
from landloom.studies.demo.telling import poster, report


def demo(location: Location = "landloom-demo") -> None:
    """Fill a folder with a synthetic archive, and take it to a map and a report."""
    if not is_local(absolute(location)):
        raise InputError(f"{location} is a URL, and the demo writes to a local folder. Give a path.")
    folder = Path(location).expanduser()
    with folders.claimed(folder):
        _tell(folder)
    print(f"\nOpen {folder / 'report.html'} in a browser, or try:")
    print(f"  landloom info {shlex.quote(str(folder / 'map.zarr'))}")
    print(f"  landloom export {shlex.join(str(folder / name) for name in ('map.zarr', 'cogs'))}")


def _tell(folder: Path) -> None:
    print(f"Inventing a valley and a year of cloudy scenes in {folder}. All of it is synthetic.\n", flush=True)
    land = write_inputs(folder)

    scenes = ll.search(folder / "archive/items.json", time="2023")
    _say("search", f"{len(scenes)} scenes; cloud {scenes.summary()['cloud']}")

    ll.write(ll.composite(scenes, ["NDVI", *BANDS], period="month"), folder / "cube.zarr", progress=False)
    cube = ll.open(folder / "cube.zarr")
    _say("composite", f"cube.zarr: {cube.sizes['time']} monthly medians of NDVI and {len(BANDS)} bands")

    layers = ll.features(cube, fill="linear")
    plots = ll.sample(layers, folder / "plots.gpkg")
    write_table(plots, folder / "samples.parquet")
    _say("sample", f"samples.parquet: {len(plots)} field plots, {len(layers)} features")

    mlp = ll.models.MLP(hidden=(16,))
    model = mlp.fit(plots, target="type", colors=COLORS)
    model.save(folder / "model")
    _say("train", f"model: a neural network that tells {len(model.classes)} kinds of land cover apart")

    result = ll.evaluate(mlp, plots, target="type", folds=5)
    _say("evaluate", f"{result['accuracy']:.1%} right on held-out blocks; baseline {result.baseline['accuracy']:.1%}")

    ll.write(ll.predict(model, layers), folder / "map.zarr", progress=False)
    cover = ll.open(folder / "map.zarr")
    _say("predict", f"map.zarr: {cover.sizes['x']} × {cover.sizes['y']} pixels of 10 m")

    ll.plot.save(poster(scenes, cube, cover), folder / "map.png")
    report(land, scenes, cube, plots, model, result, cover, ["landloom", "demo", folder]).save(folder / "report.html")
    _say("report", "map.png and report.html")


def _say(step: str, outcome: str) -> None:
    print(f"  {step:<10} {outcome}", flush=True)
