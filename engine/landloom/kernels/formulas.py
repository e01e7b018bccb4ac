"""Arithmetic over bands, as plain data that hashes and pickles."""

import operator
from collections.abc import Mapping
from typing import Any

Formula = tuple[Any, ...]
"""`("band", name)`, `("number", value)`, or an operator or function followed by its arguments."""

FUNCTIONS = {"abs": 1, "exp": 1, "log": 1, "log10": 1, "sqrt": 1, "min": 2, "max": 2}  # and their numbers of arguments

_ROUNDING = 2.0**-22  # of a few float32 steps, relative to the terms' sizes
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "**": operator.pow}


def bands_in(formula: Formula) -> list[str]:
    kind, *arguments = formula
    if kind in ("band", "number"):
        return arguments if kind == "band" else []
    return list(dict.fromkeys(band for argument in arguments for band in bands_in(argument)))


def evaluate(formula: Formula, bands: Mapping[str, Any], arrays: Any) -> Any:
    """A formula's value, computed with `arrays`, which is NumPy or `jax.numpy`."""
    kind, *arguments = formula
    if kind in ("band", "number"):
        return bands[arguments[0]] if kind == "band" else arrays.float32(arguments[0])
    values = [evaluate(argument, bands, arrays) for argument in arguments]
    if kind == "/" and len(terms := _terms(arguments[1])) > 2 and _subtracts(arguments[1]):
        # Terms that cancel exactly leave a rounding error, and dividing by that would give a huge false value.
        noise = _ROUNDING * sum(arrays.abs(evaluate(term, bands, arrays)) for term in terms)
        values[1] = arrays.where(arrays.abs(values[1]) > noise, values[1], 0)
    if kind == "**" and arguments[1] in [("number", 2.0), ("number", 3.0)]:
        values[1] = int(arguments[1][1])  # multiplied out, and not left to a logarithm
    return (_OPERATORS.get(kind) or getattr(arrays, f"{kind}imum" if kind in ("min", "max") else kind))(*values)


def _terms(formula: Formula) -> list[Formula]:
    return [term for part in formula[1:] for term in _terms(part)] if formula[0] in ("+", "-") else [formula]


def _subtracts(formula: Formula) -> bool:
    return formula[0] == "-" or (formula[0] == "+" and any(map(_subtracts, formula[1:])))
