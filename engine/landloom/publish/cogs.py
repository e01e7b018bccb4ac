"""A plan as a folder of Cloud-Optimised GeoTIFFs, one for each layer and step."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import product
from typing import Any

import rasterio

from landloom import limits
from landloom.clusters.running import run
from landloom.cube.peeking import is_classes, tiles
from landloom.errors import InputError
from landloom.plan import Plan
from landloom.progress import progress_bar
from landloom.publish import stac
from landloom.publish.destination import Destination, file_stems
from landloom.publish.geotiff import Draft, Layer, sidecar
from landloom.report.legends import declared_classes
from landloom.report.reduced import labels

Files = dict[tuple[int, str], str]
"""The name of each file, by step and variable."""


def write(plan: Plan, destination: Destination, progress: bool) -> tuple[str, list[str]]:
    layers = {name: _layer(plan, name) for name in plan.variables}
    steps = file_stems(labels(plan, plan.step_dim)) if plan.step_dim else ["item"]
    if plan.step_dim == "month":
        steps = file_stems(f"m{month:0>2}" for month in plan.coords["month"].values.tolist())
    files = _name_files(plan, steps, destination.only)
    documents = {} if destination.only else stac.catalog(plan, layers, files, steps)
    sidecars = {f"{file}.aux.xml": layers[name] for (_, name), file in files.items() if layers[name].classes}
    names = [*files.values(), *sidecars, *documents]
    with destination.claim("cog", plan, names):
        _write_images(plan, layers, files, destination, progress)
        for name, layer in sidecars.items():
            destination.put(name, sidecar(layer))
        for name, content in documents.items():
            destination.put(name, content)
    count = f"{len(files):,} Cloud-Optimised GeoTIFF{'s' * (len(files) != 1)}"
    return count if destination.only else f"{count} and {stac.CATALOG}", names


def _layer(plan: Plan, name: str) -> Layer:
    """Dimensions other than the steps, such as `class`, become bands."""
    variable = plan.variables[name]
    others = [labels(plan, dim) for dim in variable.dims if dim != plan.step_dim]
    bands = ["_".join([name, *place]) for place in product(*others)]
    return Layer(name, variable, bands, declared_classes(variable.attrs), blended=not is_classes(plan, name))


def _name_files(plan: Plan, steps: Sequence[str], only: str) -> Files:
    keys = [(step, name) for step in range(plan.steps) for name in plan.names_at(step)]
    if only and len(keys) > 1:
        raise InputError(
            f"The raster makes {len(keys):,} GeoTIFFs, one for each layer and date, and {only} is one. Give a folder, "
            "or choose a layer and date with --variables and --time."
        )
    stems = file_stems(f"{name}_{steps[step]}" if plan.stepped(name) else name for step, name in keys)
    return {key: only or f"{stem}.tif" for key, stem in zip(keys, stems, strict=True)}


def _write_images(plan: Plan, layers: dict[str, Layer], files: Files, destination: Destination, progress: bool) -> None:
    """Tiles are computed on the cluster, if any. They are gathered here, where finished drafts are compressed."""
    windows, threads = tiles(plan), limits.threads()
    drafts: dict[tuple[int, str], Draft] = {}
    received: Counter[tuple[int, str]] = Counter()
    finishing: deque[Future[None]] = deque()

    def jobs() -> Iterator[Any]:
        for step in range(plan.steps):
            names = plan.names_at(step)
            for group, window in product([[name] for name in names] if plan.separable else [names], windows):
                yield (step, group, window), plan.task(step, window, group)

    def finish(draft: Draft, name: str) -> None:
        with rasterio.Env():
            destination.move(draft.finish(max(1, threads // len(files))), name)

    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=limits.gdal_cache_memory()))
        scratch = stack.enter_context(destination.scratch())
        stack.callback(lambda: [draft.file.close() for draft in drafts.values()])
        pool = stack.enter_context(ThreadPoolExecutor(threads))
        advance = stack.enter_context(progress_bar("Exporting", len(files) * len(windows), shown=progress))
        for (step, group, window), pixels in stack.enter_context(closing(run(jobs(), remote=plan.remote))):
            for name in group:
                if (key := (step, name)) not in drafts:
                    drafts[key] = Draft(scratch / f"{files[key]}.draft", layers[name], plan.grid)
                drafts[key].add(window, pixels[name])
                received[key] += 1
                advance()
                if received[key] == len(windows):
                    finishing.append(pool.submit(finish, drafts.pop(key), files[key]))
                while len(finishing) > threads:  # drafts must not pile up on the disk
                    finishing.popleft().result()
        for future in finishing:
            future.result()
