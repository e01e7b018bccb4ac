"""Potential evapotranspiration in mm a month, from monthly normals shaped `[month, ...]` that start in January."""

import numpy as np

Array = np.ndarray

DAYS = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
# Thornthwaite divides by the year's heat index, which tends to zero where summer barely thaws: such cells would get
# over 1,000 mm a month. This is the index of a tundra with three months at 7 °C.
LEAST_HEAT = 5.0
HOT = 26.5  # °C, from which Thornthwaite's table no longer depends on the heat index


def thornthwaite(tmean: Array, latitude: Array, least_heat: float = LEAST_HEAT) -> Array:
    """Thornthwaite (1948), with the quadratic of Willmott, Rowe and Mintz (1985) for hot months. `tmean` is in °C."""
    warmth = np.maximum(tmean, 0)
    heat = np.maximum(((warmth / 5) ** 1.514).sum(axis=0), max(least_heat, 1e-9))
    exponent = ((6.75e-7 * heat - 7.71e-5) * heat + 1.792e-2) * heat + 0.49239
    mild = 16 * (10 * np.minimum(warmth, HOT) / heat) ** exponent
    # The quadratic peaks at 37.5 °C, and the table that it follows stays level from there.
    hot = np.polyval(np.array([-0.43, 32.24, -415.85], warmth.dtype), np.minimum(warmth, 37.5))
    sunset = _sun(latitude, tmean.ndim)[0]
    daylight = (2 * sunset / np.pi) * _by_month(DAYS / 30, tmean.ndim)
    return np.where(warmth >= HOT, hot, mild) * daylight.astype(warmth.dtype)


def hargreaves(tmin: Array, tmax: Array, latitude: Array) -> Array:
    """Hargreaves and Samani (1985), as equations 21 and 52 of FAO Irrigation and Drainage Paper 56. Units are °C."""
    sunset, declination, nearness, phi = _sun(latitude, tmin.ndim)
    height = sunset * np.sin(phi) * np.sin(declination) + np.cos(phi) * np.cos(declination) * np.sin(sunset)
    radiation_mm = 0.408 * (24 * 60 / np.pi) * 0.0820 * nearness * height * _by_month(DAYS, tmin.ndim)
    warmth = np.maximum((tmin + tmax) / 2 + 17.8, 0)
    return 0.0023 * warmth * np.sqrt(np.maximum(tmax - tmin, 0)) * radiation_mm.astype(warmth.dtype)


def _sun(latitude: Array, ndim: int) -> tuple[Array, Array, Array, Array]:
    """At mid-month: the sunset hour angle, the declination, the inverse distance to the sun, and the latitude."""
    season = _by_month(2 * np.pi * (DAYS.cumsum() - DAYS + 15) / 365, ndim)
    declination, phi = 0.409 * np.sin(season - 1.39), np.radians(latitude)
    sunset = np.arccos(np.clip(-np.tan(phi) * np.tan(declination), -1, 1))  # clipped in polar day and night
    return sunset, declination, 1 + 0.033 * np.cos(season), phi


def _by_month(values: Array, ndim: int) -> Array:
    return values.reshape(12, *[1] * (ndim - 1))
