"""From the names and method that a user asks for to a kernel's recipe and a cube's variables."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from landloom.catalog.indices import Output, parse_output, parse_outputs
from landloom.catalog.profiles import Band
from landloom.errors import InputError, unknown
from landloom.kernels.formulas import bands_in
from landloom.kernels.recipes import Recipe, Reduction
from landloom.plan import Variable

METHODS = ("median", "mean", "min", "max", "std", "first", "last", "mode", "p90", "best:NDVI")

_BLENDING = ("quantile", "mean", "std")  # these would make up classes
COUNT = Variable(dtype="uint16", missing=None, attrs={"long_name": "Clear observations"})


def make_recipe(
    requests: str | Sequence[str], method: Any, rule_of: Callable[[str], Band | None], bands: Sequence[str]
) -> tuple[Recipe, dict[str, Variable]]:
    """The recipe and its variables, for a source whose bands `rule_of` describes and `bands` lists."""

    def has_band(name: str) -> bool:
        return rule_of(name) is not None

    outputs = parse_outputs(requests, has_band, bands)
    reduction = _reduction(method, lambda text: parse_output(text, has_band, bands))
    formulas = [*(output.formula for output in outputs), *filter(None, [reduction.score])]
    rules = {band: rule_of(band) or Band() for formula in formulas for band in bands_in(formula)}
    steps, variables = [], {}
    for output in outputs:
        rule = rules[output.formula[1]] if output.formula[0] == "band" else Band()
        blended = is_coded(rule) and reduction.kind in _BLENDING
        steps.append((output.formula, Reduction("mode") if blended else reduction))
        variables[output.name] = Variable(attrs=_attrs(rule) | output.attrs)
    return Recipe(tuple(rules), tuple(rule.reflectance for rule in rules.values()), tuple(steps)), variables


def is_coded(rule: Band) -> bool:
    return rule.classes is not None or rule.bits is not None


def _reduction(method: Any, parse: Callable[[str], Output]) -> Reduction:
    text = str(method).strip()
    kind = {"median": "p50", "minimum": "min", "maximum": "max", "average": "mean"}.get(text.lower(), text.lower())
    if share := re.fullmatch(r"(p|q|quantile[:=]?)?(\d*\.?\d+)", kind):
        percent = share[1] == "p" or (share[1] == "q" and "." not in share[2])
        if (q := float(share[2]) / (100 if percent else 1)) > 1:
            raise InputError(f"The quantile {method!r} is out of range. Give p0 to p100, or a number from 0 to 1.")
        return Reduction("quantile", q)
    if best := re.fullmatch(r"(best|max|min)\s*[:=-]\s*(.+)", text, re.IGNORECASE):
        score = parse(f"score={best[2]}").formula
        return Reduction("best", score=("*", ("number", -1.0), score) if best[1].lower() == "min" else score)
    if kind not in METHODS:
        raise unknown("method", method, METHODS)
    return Reduction(kind)


def _attrs(rule: Band) -> dict[str, Any]:
    attrs: dict[str, Any] = {"units": rule.units} if rule.units else {}
    if names := rule.classes or rule.bits:
        codes = {"flag_values": list(names)} if rule.classes else {"flag_masks": [1 << bit for bit in names]}
        attrs |= codes | {"flag_meanings": " ".join("_".join(name.split()) for name in names.values())}
    return attrs
