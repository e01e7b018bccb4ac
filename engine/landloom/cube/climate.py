"""`ll.climate`: monthly normals, evapotranspiration and the Köppen classifications.

Each function takes a raster for each variable: a path, a cube or a DataArray that holds twelve months, or monthly
values of several years, which are averaged. The result is a lazy cube on the temperature's grid. Units are °C and mm
a month; kelvin and daily rates are converted where a layer declares them.
"""

import colorsys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from landloom.cube.applying import plan_applied
from landloom.cube.featuring import plan_features
from landloom.cube.opening import plan_any
from landloom.errors import InputError, unknown
from landloom.kernels import evaporation, koppen
from landloom.plan import Coordinate, Pixels, Plan, Variable

if TYPE_CHECKING:
    import xarray as xr

__all__ = ["evapotranspiration", "koppen_geiger", "koppen_trewartha", "normals"]

UNITS = {"tmean": "degC", "prec": "mm", "pet": "mm"}
MONTH = Coordinate(("month",), np.arange(1, 13))
_HUES = {"A": 0.62, "BW": 0.0, "BS": 0.09, "Cs": 0.16, "Cw": 0.36, "C": 0.26, "Ds": 0.86, "Dw": 0.72, "D": 0.51}
_DAYS_IN = {"mm/day": 1, "mm/d": 1, "mmday-1": 1, "mmd-1": 1, "kgm-2s-1": 1 / 86400, "kg/m2/s": 1 / 86400}

Months = dict[str, np.ndarray]  # series as [month, ...] in the usual units, beside `lat` and any other layers


def normals(
    tmean: Any = None, prec: Any = None, *, pet: Any = None, tmin: Any = None, tmax: Any = None
) -> "xr.Dataset":
    """`tmean`, `prec` and `pet` by `month`, which is what a climate network reads.

    `tmin` and `tmax` may stand in for `tmean`. Without `pet`, it is estimated as by `evapotranspiration`.
    """
    variables = {name: Variable(("month",), attrs={"units": unit}) for name, unit in UNITS.items()}
    series = {"tmean": tmean, "tmin": tmin, "tmax": tmax, "prec": _given("prec", prec), "pet": pet}
    return _cube(_normals, variables, series)


def evapotranspiration(tmean: Any = None, *, tmin: Any = None, tmax: Any = None) -> "xr.Dataset":
    """Potential evapotranspiration, `pet`, in mm for each `month`.

    With `tmin` and `tmax` it is Hargreaves's. With only `tmean` it is Thornthwaite's, whose heat index is kept at 5 or
    more: the plain formula gives over 1,000 mm a month where summer barely thaws.
    """
    variables = {"pet": Variable(("month",), attrs={"units": "mm", "long_name": "potential evapotranspiration"})}
    return _cube(_evapotranspiration, variables, {"tmean": tmean, "tmin": tmin, "tmax": tmax})


def koppen_geiger(tmean: Any, prec: Any, *, rules: str = "peel") -> "xr.Dataset":
    """`koppen`: the 30 Köppen-Geiger types, numbered as by Beck et al. (2018).

    `rules` are "peel", as Peel et al. (2007) wrote them, or "beck", to compare with Beck's map. His classifier calls
    more land dry where rain falls all year.
    """
    if rules not in koppen.EVEN_RAIN:
        raise unknown("rules", rules, koppen.EVEN_RAIN)
    variables = {"koppen": type_variable("Köppen-Geiger type", koppen.GEIGER)}
    return _cube(partial(_geiger, rules), variables, {"tmean": tmean, "prec": _given("prec", prec)}, about=rules)


def koppen_trewartha(tmean: Any, prec: Any, elevation: Any = None) -> "xr.Dataset":
    """`trewartha`: the 13 Köppen-Trewartha types, and `landscape`, which spells each out as in BWil, Cshk or GDCbo.

    The last two letters grade the warmest and the coldest month. G marks an `elevation` above 1,000 m.
    """
    variables = {
        "trewartha": type_variable("Köppen-Trewartha type", koppen.TREWARTHA),
        "landscape": type_variable("Köppen-Trewartha landscape", koppen.LANDSCAPES),
    }
    others = {} if elevation is None else {"elevation": elevation}
    return _cube(_trewartha, variables, {"tmean": tmean, "prec": _given("prec", prec)}, others)


def plan_climate(
    function: Callable[[Months], Pixels],
    variables: Mapping[str, Variable],
    series: Mapping[str, Any],
    others: Mapping[str, Any] | None = None,
    *,
    about: Any = None,
    margin: int = 0,
    **settings: Any,
) -> Plan:
    """A function of the normals of some `series`, `lon`, `lat` and `others`. `settings` are those of `features`."""
    plans = {name: plan_any(raster) for name, raster in series.items() if raster is not None}
    if "tmean" not in plans and not {"tmin", "tmax"} <= plans.keys():
        raise InputError("The temperature is missing. Give tmean, or both tmin and tmax.")
    for name, plan in plans.items():
        if len(plan.variables) != 1:
            raise InputError(f"{name} has the layers {', '.join(plan.variables)}. Give one, as in cube['{name}'].")
    units = {name: next(iter(plan.variables.values())).attrs.get("units") for name, plan in plans.items()}
    settings = {"like": next(iter(plans.values())).grid} | settings
    source = plan_features({**plans, **(others or {})}, time="normals", include=["lon", "lat"], **settings)
    for name in plans:
        if lacking := [str(n) for n, key in enumerate(monthly(name), start=1) if key not in source.variables]:
            raise InputError(f"{name} lacks month {', '.join(lacking)}. Give twelve months, or a monthly series.")
    made = {"climate": list(variables), "units": units, "about": about}
    plan = plan_applied(source, partial(_by_month, function, units), variables, made, margin=margin)
    plan.coords = {"month": MONTH} if any("month" in variable.dims for variable in variables.values()) else {}
    return plan


def monthly(name: str) -> list[str]:
    return [f"{name}_m{month:02}" for month in range(1, 13)]


def in_usual_units(name: str, values: np.ndarray, units: str | None) -> np.ndarray:
    """`[month, ...]` of a temperature in °C, or of water in mm. Values that no climate has are refused."""
    unit = str(units or "").lower().replace(" ", "").replace("**", "").replace("^", "")
    if name.startswith("t"):
        values = values - np.float32(273.15) if unit in ("k", "kelvin", "degk") else values
        if (strange := np.abs(values) > 90).any():
            raise InputError(
                f"{name} holds {values[strange][0]:g}, which is no temperature in °C. Convert it, or declare its units "
                "(K), its scale or its nodata value."
            )
        return values
    if unit == "m":
        raise InputError(f"{name} is in metres, which may be a day's or a month's. Convert it to mm a month.")
    if (strange := values < -1).any():
        raise InputError(f"{name} holds {values[strange][0]:g}, which is no amount of water. Declare its nodata value.")
    if unit in _DAYS_IN:
        values = values * (evaporation.DAYS / _DAYS_IN[unit]).astype(np.float32).reshape(12, *[1] * (values.ndim - 1))
    return values


def estimated_pet(months: Months) -> np.ndarray:
    if "pet" in months:
        return months["pet"]
    # On a grid of degrees, the sun's position is then worked out once for each row.
    latitude = months["lat"][:, :1] if (months["lat"] == months["lat"][:, :1]).all() else months["lat"]
    if "tmin" in months and "tmax" in months:
        return evaporation.hargreaves(months["tmin"], months["tmax"], latitude)
    return evaporation.thornthwaite(months["tmean"], latitude)


def type_variable(about: str, symbols: Sequence[str]) -> Variable:
    """A layer of climate types, in which each group has a hue and its types are shades of it."""
    families = [next((key for key in _HUES if symbol.removeprefix("G").startswith(key)), "") for symbol in symbols]
    ranks = {family: iter(np.linspace(0.42, 0.8, families.count(family))) for family in set(families)}
    shades = [colorsys.hls_to_rgb(_HUES.get(family, 0), next(ranks[family]), 0.7 * bool(family)) for family in families]
    attrs = {
        "long_name": about,
        "flag_values": list(range(1, len(symbols) + 1)),
        "flag_meanings": " ".join(symbols),
        "flag_colors": " ".join("#" + bytes(round(255 * part) for part in shade).hex() for shade in shades),
    }
    return Variable((), "uint8" if len(symbols) < 256 else "uint16", 0, attrs)


def _cube(*arguments: Any, **options: Any) -> "xr.Dataset":
    from landloom.lazy import lazy_cube

    return lazy_cube(plan_climate(*arguments, **options))


def _given(name: str, raster: Any) -> Any:
    if raster is None:
        raise InputError(f"{name} is missing. Give a raster of it.")
    return raster


def _by_month(function: Callable[[Months], Pixels], units: Mapping[str, str | None], pixels: Pixels) -> Pixels:
    for name, unit in units.items():
        pixels[name] = in_usual_units(name, np.stack([pixels.pop(key) for key in monthly(name)]), unit)
    if "tmean" not in pixels:
        pixels["tmean"] = (pixels["tmin"] + pixels["tmax"]) / 2
    return function(pixels)


def _normals(months: Months) -> Pixels:
    return {"tmean": months["tmean"], "prec": months["prec"], "pet": estimated_pet(months)}


def _evapotranspiration(months: Months) -> Pixels:
    return {"pet": estimated_pet(months)}


def _geiger(rules: str, months: Months) -> Pixels:
    return {"koppen": koppen.geiger(months["tmean"], months["prec"], rules)}


def _trewartha(months: Months) -> Pixels:
    climate = months["tmean"], months["prec"], months["lat"]
    landscape = koppen.landscapes(*climate, months.get("elevation", np.zeros(())))
    return {"trewartha": koppen.trewartha(*climate), "landscape": landscape}
