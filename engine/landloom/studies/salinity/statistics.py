"""The paper's tables of the samples themselves."""

import pandas as pd
from scipy import stats


def describe(table: pd.DataFrame) -> pd.DataFrame:
    """A row of descriptive statistics for each column."""
    found = table.astype(float).agg(["min", "median", "mean", "max", "std", "skew", "kurt"]).T
    return found.set_axis(["minimum", "median", "mean", "maximum", "sd", "skewness", "kurtosis"], axis=1)


def correlate(features: pd.DataFrame, target: pd.Series) -> pd.DataFrame:
    """Pearson's r of each feature with the target, and its two-sided p-value. A constant feature has neither."""
    varied = features.loc[:, features.nunique() > 1].astype(float)
    found = {name: tuple(stats.pearsonr(values, target)) for name, values in varied.items()}
    return pd.DataFrame.from_dict(found, "index", columns=["r", "p"]).reindex(features.columns)
