"""The paper's ASTER features, and their counterparts for Landsat and Sentinel-2."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from landloom.models.pca import PCA

ASTER = ("vnir1", "vnir2", "vnir3", "swir1", "swir2", "swir3", "swir4", "swir5", "swir6")
COMMON = ("blue", "green", "red", "nir", "swir16", "swir22")
LANDSAT_SCALING = "{} * 0.0000275 - 0.2"

# Each sensor's spellings, known by a band that no sensor after it has. Bare numbers, as in b4, could be any sensor's.
_SPELLINGS = (
    ("swir5", dict(zip(ASTER, ASTER, strict=True))),
    ("b12", dict(zip(("b2", "b3", "b4", "b8", "b11", "b12"), COMMON, strict=True))),
    ("srb6", dict(zip(("srb2", "srb3", "srb4", "srb5", "srb6", "srb7"), COMMON, strict=True))),
    ("srb7", dict(zip(("srb1", "srb2", "srb3", "srb4", "srb5", "srb7"), COMMON, strict=True))),
)
_WORDS = {"nir08": "nir", "swir1": "swir16", "swir2": "swir22"} | dict(zip(COMMON, COMMON, strict=True))


class Spectra(NamedTuple):
    formulas: dict[str, str]  # of every feature, over the layers
    paper: list[str]  # the features of the paper's models
    ours: list[str]


def find_bands(names: Iterable[str]) -> dict[str, str]:
    """The band behind each name that is one. A name may end in its band, as `LC08_…_SR_B4` does."""
    keys = {}
    for name in names:
        found = re.search(r"(?<![a-z])(sr.?b\d|b\d\d?|(vnir|swir|nir).?\d*|blue|green|red)(_\d\dm)?$", name.lower())
        if found:
            keys[re.sub(r"[\W_]|(?<=b)0", "", found[1])] = name
    spellings = next((known for mark, known in _SPELLINGS if mark in keys), _WORDS)
    named = {band: keys[key] for key, band in spellings.items() if key in keys}
    return {named[band]: band for band in dict.fromkeys(ASTER if "swir5" in named else COMMON) if band in named}


def spectra(pixels: pd.DataFrame) -> Spectra:
    """The features of a table of layers, whose rows give the principal components and show how bands are stored."""
    bands = [name for name in pixels if name in (*ASTER, *COMMON)]
    others = [name for name in pixels if name not in bands]
    # Collection 2 stores a reflectance of zero as 7273, and no other common product is that bright everywhere.
    stored = bool(bands) and bands[0] in COMMON and bool((pixels[bands].median() > 7273).all())
    term = {band: f"({LANDSAT_SCALING.format(band)})" if stored else band for band in bands}
    vnir, swir = ([band for band in bands if band.startswith("swir") == side] for side in (False, True))
    sets = {"PC1_VNIR": vnir, "PC1_SWIR": swir, "PC1": bands if vnir and swir else []}
    components = {name: _first_component(pixels[members]) for name, members in sets.items() if len(members) > 1}
    paper, ours = _indices(term)
    formulas = term | components | paper | ours | dict(zip(others, others, strict=True))
    return Spectra(formulas, [*bands, *components, *paper, *others], [*bands, *ours, *others])


def _indices(term: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The paper's indices, and those usual for salinity, as far as there are bands for them."""
    roles = {"blue": "blue", "green": "green", "red": "red", "nir": "nir", "four": "swir16", "eight": "swir22"}
    roles["nine"] = "swir22"  # ASTER's bands 8 and 9 are one band elsewhere
    if "swir5" in term:
        roles = {"green": "vnir1", "red": "vnir2", "nir": "vnir3", "four": "swir1", "eight": "swir5", "nine": "swir6"}
    known = {role: term[band] for role, band in roles.items() if band in term}
    shared = {"NDVI": "({nir} - {red}) / ({nir} + {red})", "NDVI48": "({four} - {eight}) / ({four} + {eight})"}
    paper = {"SUB48": "{four} / {eight}", "SUM48": "{four} + {eight}", "SUM19": "{green} + {nine}"}
    ours = {
        "NDMI": "({nir} - {four}) / ({nir} + {four})",
        "SI": "sqrt(max({blue} * {red}, 0))",
        "NDBR": "({blue} - {red}) / ({blue} + {red})",
    }

    def possible(texts: dict[str, str]) -> dict[str, str]:
        return {n: text.format(**known) for n, text in texts.items() if set(re.findall(r"{(\w+)}", text)) <= set(known)}

    return possible(shared | paper), possible(shared | ours)


def _first_component(bands: pd.DataFrame) -> str:
    """As a formula, with the sign that makes it grow with brightness."""
    complete = bands.dropna()
    model = PCA(1).fit(complete, features=list(bands))
    centre, spread = complete.mean(), complete.std().replace(0, 1)
    steps = pd.DataFrame([centre, *(centre + spread * (centre.index == name) for name in bands)])
    scores = model.predict(steps)[:, 0]
    weights = (scores[1:] - scores[0]) / spread
    weights *= 1 if weights.sum() >= 0 else -1
    return " + ".join(f"{weights[name]:.5g} * ({name} - {centre[name]:.6g})" for name in bands)
