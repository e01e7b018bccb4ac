"""The local model, which also knows where a cell is and how high.

Farming, soils, fire and which trees a continent has are not in the climate, but they are alike over hundreds of
kilometres. So this model fills gaps in a land cover map better than the network, and is of no use anywhere else.
"""

import numpy as np

import landloom as ll
from landloom.cube.climate import Months, monthly
from landloom.kernels.neighbourhoods import box_mean
from landloom.models.base import Model
from landloom.plan import Pixels

MARGIN = 4  # cells, for the relief
MEMBERS = 4
WAVELENGTHS = (18, 7.2, 2.88)  # in blocks. A network learns little from bare coordinates, which vary too slowly.


def unfitted(seed: int = 0) -> Model:
    members = [
        ll.models.MLP((256, 256, 256), solver="adam", epochs=30, holdout=0, rate=0.003, penalty=3, seed=seed + number)
        for number in range(MEMBERS)
    ]
    return ll.models.Blend(members)


def names(elevation: bool) -> list[str]:
    """The model's features."""
    cell = np.ones((1, 1), np.float32)
    months: Months = dict.fromkeys(("tmean", "prec", "pet"), np.ones((12, 1, 1), np.float32))
    months |= dict.fromkeys(["lon", "lat", *["elevation"] * elevation], cell)
    return [*monthly("tmean"), *monthly("pet"), *features(months, 1)]


def features(months: Months, block_degrees: float) -> Pixels:
    """Those beyond the normals themselves."""
    found = _climate(months["tmean"], np.maximum(months["prec"], 0), np.maximum(months["pet"], 0))
    lon, lat = np.radians(months["lon"]), np.radians(months["lat"])
    for axis, place in {"x": np.cos(lat) * np.cos(lon), "y": np.cos(lat) * np.sin(lon), "z": np.sin(lat)}.items():
        found[f"globe_{axis}"] = place
        for number, wavelength in enumerate(WAVELENGTHS, start=1):
            phase = place * (360 / (wavelength * block_degrees))
            found |= {f"globe_{axis}_sin{number}": np.sin(phase), f"globe_{axis}_cos{number}": np.cos(phase)}
    return found | (_terrain(np.nan_to_num(months["elevation"])) if "elevation" in months else {})


def _climate(tmean: np.ndarray, prec: np.ndarray, pet: np.ndarray) -> Pixels:
    return dict(zip(monthly("root_prec"), np.sqrt(prec), strict=True)) | {
        "annual_tmean": tmean.mean(axis=0),
        "warmest": tmean.max(axis=0),
        "coldest": tmean.min(axis=0),
        "growing_warmth": np.maximum(tmean - 5, 0).sum(axis=0),
        "log_annual_prec": np.log1p(prec.sum(axis=0)),
        "log_driest": np.log1p(prec.min(axis=0)),
        "log_wettest": np.log1p(prec.max(axis=0)),
        "log_humidity": np.log((prec.sum(axis=0) + 10) / (pet.sum(axis=0) + 10)),
        "root_deficit": np.sqrt(np.maximum(pet - prec, 0).sum(axis=0)),
        "evaporation": np.minimum(pet, prec).sum(axis=0),
    }


def _terrain(metres: np.ndarray) -> Pixels:
    def around(values: np.ndarray, size: int) -> np.ndarray:
        return box_mean(np.pad(values, size // 2, constant_values=np.nan), size)

    near = around(metres, 3)
    return {
        "root_elevation": np.sqrt(np.maximum(metres, 0)),
        "near_relief": np.arcsinh((metres - near) / 30),
        "wide_relief": np.arcsinh((metres - around(metres, 2 * MARGIN + 1)) / 30),
        "roughness": np.log1p(np.sqrt(np.maximum(around(metres**2, 3) - near**2, 0))),
    }
