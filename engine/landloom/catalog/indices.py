"""Indices and users' own expressions. A formula is parsed as arithmetic, and never run as code."""

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from landloom.catalog.profiles import shipped_record
from landloom.errors import InputError, unknown
from landloom.kernels.formulas import FUNCTIONS, Formula, bands_in
from landloom.lists import split_list

LONGEST = 500  # characters in a formula, which also bounds its nesting
MOST_OUTPUTS = 256

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_RESERVED = ("count", "time", "month", "x", "y", "spatial_ref")


@dataclass(frozen=True)
class Output:
    """A variable of a cube: a plain band, or a formula over bands."""

    name: str
    formula: Formula
    attrs: dict[str, Any]


def entries(typed: Any) -> list[str]:
    """The texts in `a,b`, in a list, or in a list of those."""
    several = isinstance(typed, Iterable) and not isinstance(typed, str)
    return [text for one in (typed if several else [typed]) for text in split_list(str(one))]


def parse_outputs(requests: str | Sequence[str], has_band: Callable[[str], bool], bands: Sequence[str]) -> list[Output]:
    """Bands, indices and `NAME=expression`s, for scenes whose bands `has_band` knows and `bands` lists."""
    texts = entries(requests)
    if not 0 < len(texts) <= MOST_OUTPUTS:
        raise InputError(f"{len(texts)} bands were asked for. Name 1 to {MOST_OUTPUTS}, as in NDVI,red.")
    outputs = [parse_output(text, has_band, bands) for text in texts]
    names = [output.name.lower() for output in outputs]
    for output in outputs:
        if output.name.lower() in _RESERVED:
            raise InputError(f"A cube has a {output.name!r} of its own. Give the band another name.")
        if names.count(output.name.lower()) > 1:
            raise InputError(f"{output.name!r} is asked for twice. Name each band once, or rename one: NAME=band.")
    return outputs


def parse_output(text: str, has_band: Callable[[str], bool], bands: Sequence[str]) -> Output:
    records = {name.lower(): record for name, record in shipped_record("indices").items()}

    def resolve(name: str) -> Formula:
        if has_band(name.lower()):  # before indices, since MODIS stores its NDVI
            return ("band", name.lower())
        if name.lower() not in records:
            raise unknown("band or index", name, [*bands, *shipped_record("indices")])
        formula = _parse(records[name.lower()]["formula"], lambda band: ("band", band))
        if lacking := [band for band in bands_in(formula) if not has_band(band)]:
            raise InputError(f"{name} needs {lacking[0]!r}, which this source lacks. It has: {', '.join(bands)}.")
        return formula

    name, equals, expression = (part.strip() for part in text.partition("="))
    if equals:
        if not name.isidentifier():
            raise InputError(f"{name!r} cannot name a band. Use letters, digits and _, as in NDMI=(nir-swir16)/nir.")
        formula = _parse(expression, resolve)
        if not bands_in(formula):
            raise InputError(f"The formula {expression!r} uses no band. Use some of: {', '.join(bands)}.")
        return Output(name, formula, {"formula": expression})
    if set(name) & set("+*/()") and not has_band(name.lower()):
        raise InputError(f"The formula {text!r} needs a name. Write it as NAME={text}.")
    formula = resolve(name)
    if formula[0] == "band":
        return Output(name, formula, {})
    record = records[name.lower()]
    units = {"units": record["units"]} if "units" in record else {}
    return Output(name, formula, {"long_name": record["title"], "formula": record["formula"], **units})


def _parse(text: str, resolve: Callable[[str], Formula]) -> Formula:
    allowed = f"Use bands, numbers, + - * / **, brackets and {', '.join(FUNCTIONS)}."

    def convert(node: ast.AST) -> Formula:
        match node:
            case ast.Name(name):
                return resolve(name)
            case ast.Constant(int() | float() as number) if not isinstance(number, bool):
                return ("number", float(number))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return ("*", ("number", -1.0), convert(operand)) if isinstance(sign, ast.USub) else convert(operand)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return (_OPERATORS[type(operator)], convert(left), convert(right))
            case ast.Call(ast.Name(name), arguments, []) if FUNCTIONS.get(name.lower()) == len(arguments):
                return (name.lower(), *map(convert, arguments))
        raise InputError(f"The formula {text!r} holds {ast.unparse(node)!r}, which is not arithmetic. {allowed}")

    if len(text) > LONGEST:
        raise InputError(f"The formula {text[:40]!r}… has more than {LONGEST} characters. Shorten it.")
    try:
        return convert(ast.parse(text.replace("^", "**").replace("−", "-").replace("×", "*"), mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        raise InputError(f"The formula {text!r} cannot be read. {allowed}") from None
