"""The salinity study."""

from functools import partial
from typing import Any

import landloom as ll
from landloom.models.prediction import plan_prediction
from landloom.read.locations import Location
from landloom.studies.frame import Result, Study
from landloom.studies.salinity import report
from landloom.studies.salinity.demo import make_demo
from landloom.studies.salinity.samples import Samples, gather, read_layers, read_surveys
from landloom.studies.salinity.scoring import LINEAR, NETWORK, as_in_paper, candidates, fit, on_blocks


def salinity(inputs: Any = (), *, out: Location, target: str | None = None, crs: Any = None, **options: Any) -> Result:
    """Map soil conductivity, or any soil property, from field samples and imagery.

    Args:
        inputs: A table of samples, and rasters: bands of ASTER, Landsat or Sentinel-2, and any others, such as a DEM.
            With no bands, Landsat is searched for `bbox` or `area`, and `time`. A table that has band columns needs
            no raster, and then gives no map.
        out: The folder for the map, the model, the scores and the report.
        target: The column to predict. By default the one named like EC or salinity.
        crs: The CRS of the table's x and y. By default that of the rasters.
        **options: `paper`, `demo` and the others of `Study`.
    """
    study = Study("salinity", inputs, out, {"target": target, "crs": crs}, **options)
    return study.run(partial(_recipe, target=target, crs=crs), make_demo)


def _recipe(study: Study, target: str | None, crs: Any) -> Result:
    surveys, layers = read_surveys(study), read_layers(study)
    study.estimate(layers)
    gathered = [gather(name, survey, layers, target, crs) for name, survey in surveys.items()]
    parts = [_analyse(study, samples, f"-{samples.name}" if n else "") for n, samples in enumerate(gathered)]
    return report.publish(study, parts)


def _analyse(study: Study, samples: Samples, suffix: str) -> report.Part:
    table, target, models = samples.table, samples.target, candidates(samples, study.paper)
    comparison = as_in_paper(samples) if study.paper else on_blocks(samples)
    model = fit(models[comparison.best], table, target, uncertainty=True)
    study.save(model, f"model{suffix}")
    cube = None
    if samples.layers is not None:
        plan = plan_prediction(model, samples.layers, interval=report.INTERVAL, applicability=True)
        cube = study.write(plan, f"map{suffix}.zarr")
    sensitivity = ll.evaluation.sensitivity(fit(models[NETWORK], table, target), table)
    return report.Part(samples, comparison, fit(models[LINEAR], table, target), sensitivity, cube)
