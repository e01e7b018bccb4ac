"""The ways of compressing a year of indices to a few features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from landloom.models.autoencoder import Autoencoder, ConvAutoencoder
from landloom.models.base import Model
from landloom.models.chain import Chain
from landloom.models.forest import Forest
from landloom.models.masked import GuidedAutoencoder, MaskedAutoencoder
from landloom.models.pca import PCA

SIZES = (3, 5, 10)
TREES = 100
EPOCHS, MOST_ROWS_SEEN = 80, 100_000

CONVOLUTIONAL, DENSE, IMPORTANCE = "Convolutional autoencoder", "Dense autoencoder", "Forest importance"
PRINCIPAL, MASKED, GUIDED = "Principal components", "Masked autoencoder", "Label-guided autoencoder"
EVERYTHING = "All features"
PAPERS = (CONVOLUTIONAL, DENSE, IMPORTANCE)
COMPRESSORS = (*PAPERS, PRINCIPAL, MASKED, GUIDED)
_NETWORKS = {CONVOLUTIONAL: ConvAutoencoder, DENSE: Autoencoder, MASKED: MaskedAutoencoder, GUIDED: GuidedAutoencoder}


@dataclass(frozen=True)
class Lesson:
    """What compressors may learn from."""

    features: list[str]
    target: str
    labelled: pd.DataFrame
    unlabelled: pd.DataFrame

    def forest(self, features: list[str], rows: pd.DataFrame | None = None) -> Any:
        return Forest(TREES).fit(self.labelled if rows is None else rows, self.target, features, task="classes")

    def encoder(self, name: str, size: int) -> Model:
        if name == PRINCIPAL:
            return PCA(size, scaling="robust", clip=5.0).fit(self.unlabelled, features=self.features)
        rows = self.labelled if name == GUIDED else self.unlabelled
        network = _NETWORKS[name](size, epochs=int(np.clip(MOST_ROWS_SEEN // len(rows), 1, EPOCHS)))
        if name == GUIDED:
            return network.fit(rows, self.target, self.features, task="classes")
        return network.fit(rows, features=self.features)

    def classifier(self, name: str, size: int) -> Model:
        """One model from features to classes."""
        if name in (EVERYTHING, IMPORTANCE):
            whole = self.forest(self.features)
            return whole if name == EVERYTHING else self.forest(most_important(whole.importance, size))
        chain = Chain([self.encoder(name, size), Forest(TREES)])
        return chain.fit(self.labelled, self.target, self.features, task="classes")


def most_important(importance: pd.Series, size: int) -> list[str]:
    return list(importance.nlargest(size).index)


def encode(encoder: Model, rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(encoder.predict(rows), rows.index).rename(columns=lambda number: f"Feature {number + 1}")
