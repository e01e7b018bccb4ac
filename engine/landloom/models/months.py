"""Features that are the months of a series, as `ll.features` names them."""

import re
from collections.abc import Sequence


def monthly_series(features: Sequence[str]) -> dict[str, dict[int, str]]:
    """For each NAME among `NAME_m01` … `NAME_m12`, the feature of each month."""
    series: dict[str, dict[int, str]] = {}
    for feature in features:
        if found := re.fullmatch(r"(.+)_m(0[1-9]|1[0-2])", feature):
            series.setdefault(found[1], {})[int(found[2])] = feature
    return series
