"""What every study shares: its inputs, its output folder, the command that made it and its result."""

import json
import logging
import math
import shlex
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import landloom as ll
from landloom.errors import InputError, redact, unknown
from landloom.plan import Plan, digest
from landloom.read.locations import Location, absolute, is_local
from landloom.store.guards import WAY_OUT
from landloom.studies.inputs import as_list, sort_inputs
from landloom.studies.outputs import MAP, METRICS, MODEL, REPORT, Outputs

if TYPE_CHECKING:
    import xarray as xr

    from landloom.catalog.scenes import Scenes
    from landloom.models.base import Model
    from landloom.report.page import Page

SEARCH_OPTIONS = ("bbox", "area", "time", "cloud", "collection", "profile", "anonymous", "requester_pays")
DEMO_INPUTS = "demo-inputs"
SYNTHETIC = "These data are synthetic. The scores show that the study runs, and say nothing about any real place."


@dataclass(repr=False)
class Result:
    """What a study found, and where it put it."""

    out: str
    finding: str
    metrics: dict[str, Any] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)

    @property
    def report(self) -> str:
        return f"{self.out}/{REPORT}"

    @property
    def map(self) -> "xr.Dataset":
        return ll.open(f"{self.out}/{MAP}")

    @property
    def model(self) -> "Model":
        return ll.models.load(f"{self.out}/{MODEL}")

    def __repr__(self) -> str:
        return self.finding + (f"\nWrote {', '.join(self.files)} to {redact(self.out)}." if self.files else "")


class Study:
    """One run of a study.

    Args:
        name: The study's name.
        inputs: Files, folders of files, STAC sources, or nothing.
        out: The folder for `map.zarr`, `model/`, `metrics.json` and `report.html`. Other files in it are left alone.
        settings: The study's own options that are not None, such as its target.
        paper: Use the paper's own models and split.
        demo: Run on synthetic data, which are written to `demo-inputs/` in `out`.
        overwrite: Replace the results of a study that had other inputs or settings.
        dry_run: Only estimate the raster job.
        **search: `bbox`, `area`, `time`, `cloud`, `collection`, `profile` and `requester_pays`, as in `search`, and
            `anonymous` to read a public bucket without keys.
    """

    def __init__(
        self,
        name: str,
        inputs: Any,
        out: Location,
        settings: Mapping[str, Any] | None = None,
        *,
        paper: bool = False,
        demo: bool = False,
        overwrite: bool = False,
        dry_run: bool = False,
        **search: Any,
    ) -> None:
        if strange := sorted(search.keys() - set(SEARCH_OPTIONS)):
            raise unknown(f"option of the {name} study", strange[0], [*(settings or {}), *SEARCH_OPTIONS])
        self.name, self.paper, self.demo, self.dry_run = name, paper, demo, dry_run
        self.search_options = _given(search)
        given, options = (
            as_list(inputs),
            self.search_options | _given({**(settings or {}), "paper": paper, "demo": demo}),
        )
        if demo and (given or self.search_options):
            raise InputError("--demo makes its own data. Leave out either it, or the inputs and search options.")
        if not (demo or given or self.has_area):
            raise InputError(f"The {name} study needs data. Give files, or --bbox or --area with --time, or --demo.")
        self.command = redact(shlex.join(["landloom", "study", name, *given, "--out", str(out), *_flags(options)]))
        request = digest(name, sorted(redact(absolute(entry)) for entry in given), sorted(_flags(options)))
        self.outputs = Outputs(out, request, overwrite)
        self.inputs = sort_inputs(given, [self.outputs.url(made) for made in self.outputs.owned])

    @property
    def has_area(self) -> bool:
        return "bbox" in self.search_options or "area" in self.search_options

    def run(self, recipe: Callable[["Study"], Result], make_demo: Callable[[Path], None]) -> Result:
        """Follow the recipe. For a demo, `make_demo` first fills a folder with the inputs."""
        with tempfile.TemporaryDirectory() as scratch:
            if self.demo:
                kept = is_local(self.outputs.folder.url) and not self.dry_run
                folder = Path(self.outputs.claim(DEMO_INPUTS) if kept else scratch, self.name)
                folder.mkdir(parents=True, exist_ok=True)
                make_demo(folder)
                self.inputs = sort_inputs([str(folder)])
            try:
                return recipe(self)
            except _Estimated as estimate:
                return Result(self.outputs.folder.url, str(estimate))

    def search(self, source: str, **changes: Any) -> "Scenes":
        """The scenes of a source within the study's area and dates, or within `changes` of those options."""
        options = self.search_options | changes
        return ll.search(source, storage_options={"anon": True} if options.pop("anonymous", 0) else None, **options)

    def scenes(self, archive: str) -> "Scenes":
        """The scenes of the catalog among the inputs or, with none, of a public archive."""
        if len(self.inputs.catalogs) > 1:
            raise InputError(f"There are several catalogs: {', '.join(self.inputs.catalogs)}. Give one.")
        if not self.inputs.catalogs and not (self.has_area and "time" in self.search_options):
            raise InputError(
                f"The {self.name} study found no imagery among its inputs. Add some, or give --bbox or --area, "
                f"and --time, to search {archive}."
            )
        return self.search(next(iter(self.inputs.catalogs), archive))

    def open(self, location: str) -> Plan:
        """A raster within the box around the study's area and, if it has dates, within the study's."""
        from landloom.catalog.areas import parse_bbox, read_area
        from landloom.cube.opening import plan_raster
        from landloom.cube.subsets import subset

        plan, options = plan_raster(location), self.search_options
        time = options.get("time") if plan.step_dim == "time" else None
        if not self.has_area and time is None:
            return plan
        area = self.has_area and (parse_bbox(options["bbox"]) if "bbox" in options else read_area(options["area"]))
        return subset(plan, area.bounds if area else None, "/".join(map(str, np.ravel(time))) if time else None)

    def page(self, title: str, finding: str, figures: Mapping[str, Any] | None = None) -> "Page":
        """A report that names the command and, in a demo, says that the data are made up."""
        from landloom.report.page import Page

        return Page(title, finding, figures or {}, self.command, SYNTHETIC if self.demo else None)

    def estimate(self, cube: Any = None) -> None:
        """In a dry run, end the study with the estimate for `cube`. Call it before anything is read or fitted."""
        if self.dry_run:
            raise _Estimated("This study would write no raster." if cube is None else str(ll.dry_run(cube)))

    def write(self, cube: Any, name: str = MAP) -> "xr.Dataset":
        """Write a cube or plan into the output folder, resuming where that is possible, and open it."""
        self.estimate(cube)
        location = self.outputs.claim(name)
        try:
            ll.write(cube, location)
        except InputError as error:
            if WAY_OUT not in str(error):
                raise
            ll.write(cube, location, overwrite=True)  # the store is this study's own, made from other data
        return ll.open(location)

    def save(self, model: "Model", name: str = MODEL) -> None:
        self.estimate()
        model.save(self.outputs.claim(name))

    def say(self, message: str) -> None:
        """Tell the user what is going on."""
        logging.getLogger("landloom").warning(message)

    def finish(self, finding: str, metrics: Mapping[str, Any], html: str) -> Result:
        """Write `metrics.json` and `report.html`."""
        self.estimate()
        about = {"study": self.name, "landloom": ll.__version__, "command": self.command, "synthetic": self.demo}
        record = _plain({**about, "paper": self.paper, "finding": finding, **metrics})
        self.outputs.put(REPORT, html)
        self.outputs.put(METRICS, json.dumps(record, indent=2, ensure_ascii=False) + "\n")
        self.outputs.finish()
        finding = f"Synthetic data. {finding}" if self.demo else finding
        return Result(self.outputs.folder.url, finding, record, sorted({n.split("/")[0] for n in self.outputs.claimed}))


class _Estimated(Exception):
    """A dry run has its answer."""


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}


def _flags(options: Mapping[str, Any]) -> list[str]:
    """Options as the command line spells them. The equals sign keeps a negative longitude from passing for a flag."""
    flags = []
    for name, value in options.items():
        if isinstance(value, list | tuple):
            value = ("/" if name == "time" else ",").join(map(str, value))
        elif hasattr(value, "__geo_interface__"):
            value = f"polygons-{digest(str(value.__geo_interface__))[:8]}.geojson"
        flag = f"--{name.replace('_', '-')}"
        flags.append(flag if value is True else f"{flag}={value}")
    return flags


def _plain(value: Any) -> Any:
    """A value as strict JSON holds it: tables as lists of rows, and null for a number that is not finite."""
    if hasattr(value, "to_dict"):
        value = value.to_dict("records") if hasattr(value, "columns") else value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.astype(str).tolist() if value.dtype.kind == "M" else value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
