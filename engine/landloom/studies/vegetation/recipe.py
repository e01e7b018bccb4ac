"""The vegetation study."""

from functools import partial
from typing import Any

import pandas as pd

from landloom.cube.applying import plan_joined
from landloom.cube.subsets import keep_variables, renamed
from landloom.models.chain import Chain
from landloom.models.prediction import plan_prediction
from landloom.models.som import SOM
from landloom.read.locations import Location
from landloom.studies.frame import Result, Study
from landloom.studies.vegetation import report
from landloom.studies.vegetation.compressors import CONVOLUTIONAL, IMPORTANCE, PAPERS, Lesson
from landloom.studies.vegetation.demo import make_demo
from landloom.studies.vegetation.plots import Plots, read_plots
from landloom.studies.vegetation.scoring import COMMONEST, compare

CLUSTERS = (3, 3)


def vegetation(
    inputs: Any = (), *, out: Location, target: str | None = None, crs: Any = None, **options: Any
) -> Result:
    """Compress a year of Sentinel-2 indices to a few features, and map vegetation types or, with no labels, clusters.

    Args:
        inputs: A STAC source or dated rasters, and any labels: points, polygons or a raster. With no imagery,
            Sentinel-2 is searched for `bbox` or `area`, and `time`. A table of bands by point and date needs no
            imagery, and then gives no map.
        out: The folder for the map, the model, the scores and the report.
        target: The column or layer that holds the classes.
        crs: The CRS of a table's x and y. By default that of the imagery.
        **options: `paper`, `demo` and the others of `Study`.
    """
    study = Study("vegetation", inputs, out, {"target": target, "crs": crs}, **options)
    return study.run(partial(_recipe, target=target, crs=crs), make_demo)


def _recipe(study: Study, target: str | None, crs: Any) -> Result:
    plots = read_plots(study, target, crs)
    rows = pd.concat(
        [t[plots.features] for t in (plots.labelled, plots.unlabelled) if t is not None], ignore_index=True
    )
    rows.attrs = {} if plots.unlabelled is None else plots.unlabelled.attrs  # so that encoders fill gaps elsewhere too
    lesson = Lesson(plots.features, plots.target, plots.labelled, rows)
    return _cluster(study, plots, lesson) if plots.labelled is None else _classify(study, plots, lesson)


def _classify(study: Study, plots: Plots, lesson: Lesson) -> Result:
    comparison = compare(plots, study.paper)
    accuracy = comparison.accuracy["mean"].drop(COMMONEST, level=0)
    if study.paper:
        accuracy = accuracy[accuracy.index.isin(PAPERS, level=0)]
    best, shown = accuracy.idxmax(), accuracy.xs(3, level=1).drop(IMPORTANCE).idxmax()
    model, cube = lesson.classifier(*best), None
    study.save(model)
    if plots.layers is not None:
        encoder = lesson.encoder(shown, 3)
        study.save(encoder, "encoder")
        cube = study.write(plan_joined(plan_prediction(model, plots.layers), plan_prediction(encoder, plots.layers)))
    return report.classes(study, plots, comparison, best, shown, model, cube)


def _cluster(study: Study, plots: Plots, lesson: Lesson) -> Result:
    encoder = lesson.encoder(CONVOLUTIONAL, 3)
    model, cube = Chain([encoder, SOM(CLUSTERS)]).fit(lesson.unlabelled), None
    study.save(model)
    study.save(encoder, "encoder")
    if plots.layers is not None:
        units = plan_prediction(model, plots.layers)
        keep_variables(units, ["unit"])
        cube = study.write(plan_joined(renamed(units, {"unit": "cluster"}), plan_prediction(encoder, plots.layers)))
    return report.clusters(study, plots, encoder, model, cube)
