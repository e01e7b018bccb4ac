"""The ways of telling water from land that the study compares."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from landloom.models.ard import MLPARD
from landloom.models.base import Model
from landloom.models.examples import FEWEST_ROWS
from landloom.models.oneclass import OneClassSOM, OneClassSVM
from landloom.models.prediction import plan_prediction
from landloom.models.threshold import Threshold, valley_emphasis
from landloom.plan import Plan
from landloom.report.reduced import Plane, reduce
from landloom.studies.water.context import ADJUSTED, LEVELS, main_band, with_context
from landloom.studies.water.scenes import Scene

TARGET = "water"
RULE, VALLEY, NETWORK = "Context threshold", "Otsu valley emphasis", "MLP-ARD"
HISTOGRAM_SIDE_PX = 1024  # a larger scene's histogram is of every nth pixel
ONE_CLASS_ROWS = 2000


@dataclass(frozen=True)
class Method:
    name: str
    origin: str  # "paper", "landloom" or "baseline"
    model: Model
    features: list[str]

    @property
    def needs_labels(self) -> bool:
        return bool(self.model.tasks)

    def learn(self, rows: pd.DataFrame) -> Model:
        return replace(self.model).fit(rows, TARGET, self.features, task="classes")

    def calibrate(self, scene: Scene) -> Model:
        """A method that needs no labels, made ready for a scene."""
        [feature], model = self.features, self.model
        if self.name == VALLEY:
            values = reduce(scene.backscatter, [Plane(feature)], HISTOGRAM_SIDE_PX)[0]
            values = values[np.isfinite(values)]
            model = Threshold(valley_emphasis(values) if values.size and np.ptp(values) else LEVELS[feature].usual)
        # With its level given, a threshold takes nothing from the rows but the feature's name.
        return replace(model).fit({feature: np.zeros(FEWEST_ROWS)}, features=[feature])

    def classify(self, model: Model, scene: Scene) -> Plan:
        """The plan whose `prediction` is 1 for water."""
        plain = set(self.features) <= set(scene.backscatter.variables)
        return plan_prediction(model, scene.backscatter if plain else with_context(scene.backscatter))


def every_method(bands: Collection[str], paper: bool) -> list[Method]:
    """In order of preference, where scores are equal."""
    band, raw = main_band(bands), list(bands)
    context = [*raw, *(f"{name}_smooth" for name in raw), "open_water"]
    usual = f"Fixed threshold, {band.upper()} < −{-LEVELS[band].usual:g} dB"
    network = partial(MLPARD, cycles=5, epochs=30, sparsity=0)  # by the evidence alone, as in the paper
    methods = [
        Method(RULE, "landloom", Threshold(LEVELS[band].strict), [ADJUSTED]),
        Method(usual, "baseline", Threshold(LEVELS[band].usual), [band]),
        Method(VALLEY, "paper", Threshold(), [band]),
        Method("One-class SVM", "paper", OneClassSVM(inlier=0, spread=1.0, rows=ONE_CLASS_ROWS), raw),
        Method("One-class SOM", "paper", OneClassSOM(inlier=0), raw),
        Method(NETWORK, "paper", network(), raw),
        Method(f"{NETWORK} with context", "landloom", network(), context),
    ]
    return [method for method in methods if not (paper and method.origin == "landloom")]
