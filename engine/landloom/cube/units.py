"""Catching reflectance that is still in stored numbers, as other loaders leave it, before an index is made from it."""

from collections.abc import Mapping, Sequence

import numpy as np

from landloom.catalog.profiles import shipped_record
from landloom.cube.merging import Observation
from landloom.errors import InputError
from landloom.kernels.formulas import Formula, bands_in, evaluate
from landloom.kernels.recipes import Recipe

BRIGHTEST = 10  # no reflectance comes near this, and stored numbers are nearly all above it
OFFSET = 950  # with Sentinel-2's offset, hardly any stored number is below this

_WAY_OUT = (
    "Convert it first, with any offset, as in (cube.where(cube > 0) - 1000) / 10000, or composite from ll.search."
)


def check_units(recipe: Recipe, names: Sequence[str], observations: Sequence[Observation]) -> None:
    """Refuse an index of stored numbers, unless it is a pure ratio and dark pixels show that there is no offset."""
    formulas = {name: formula for name, (formula, _) in zip(names, recipe.outputs, strict=True) if formula[0] != "band"}
    used = {band for formula in formulas.values() for band in bands_in(formula)}
    samples = {
        band: _sample(observations, n) for n, band in enumerate(recipe.bands) if recipe.floored[n] and band in used
    }
    stored = {band: values for band, values in samples.items() if values.size and np.median(values) > BRIGHTEST}
    for name, formula in formulas.items():
        if lows := [np.percentile(stored[band], 1) for band in bands_in(formula) if band in stored]:
            if _depends_on_scale(formula):
                raise InputError(f"{name} needs reflectance, and this cube holds stored numbers. {_WAY_OUT}")
            if min(lows) > OFFSET:
                raise InputError(
                    f"This cube holds stored numbers, which may have an offset that spoils {name}. {_WAY_OUT}"
                )


def check_scaled(recipe: Recipe, names: Sequence[str], observations: Sequence[Observation]) -> None:
    """Refuse an index that needs reflectance, of files whose scale neither their items nor their tags state."""
    for name, formula in needing_reflectance(recipe, names).items():
        for band in map(recipe.bands.index, bands_in(formula)):
            raw = [one for one in observations if (plane := one.planes[band]) and plane.asset.scale == 1]
            if recipe.floored[band] and (values := _sample(raw, band)).size and np.median(values) > BRIGHTEST:
                raise InputError(
                    f"{name} needs reflectance, and {recipe.bands[band]} holds numbers such as {np.median(values):.0f} "
                    "with no stated scale. Give its scale and offset in a profile of your own."
                )


def needing_reflectance(recipe: Recipe, names: Sequence[str]) -> dict[str, Formula]:
    """The shipped indices among the outputs that are not pure ratios. A user's own formula may do its own scaling."""
    indices = set(map(str.lower, shipped_record("indices")))
    named = {name: formula for name, (formula, _) in zip(names, recipe.outputs, strict=True) if name.lower() in indices}
    return {name: formula for name, formula in named.items() if formula[0] != "band" and _depends_on_scale(formula)}


def _depends_on_scale(formula: Formula) -> bool:
    trial: Mapping[str, float] = {band: 0.07 * 1.3**number for number, band in enumerate(bands_in(formula))}
    with np.errstate(all="ignore"):
        small, large = (evaluate(formula, {band: v * k for band, v in trial.items()}, np) for k in (1, 1e4))
    return not np.isclose(small, large, rtol=1e-3)


def _sample(observations: Sequence[Observation], band: int) -> np.ndarray:
    samples = [np.empty(0, np.float32)]
    for planes, clear in observations:
        if (plane := planes[band]) is not None:
            step = 1 + min(clear.shape) // 64
            few = plane._replace(values=plane.values[::step, ::step])
            samples.append(few.values[clear[::step, ::step] & ~few.missing() & (few.values != 0)])
    return np.concatenate(samples)
