"""What `info` found, in words."""

import math
import textwrap
from collections.abc import Mapping
from typing import Any

from landloom.views import some

Found = Mapping[str, Any]
MOST_LAYERS = 24

_KINDS = {
    "store": "a landloom store", "geozarr": "a GeoZarr pyramid", "raster": "a raster", "cube": "a cube",
    "model": "a landloom model", "catalog": "a STAC catalog", "table": "a table",
}  # fmt: skip


def headline(found: Found) -> str:
    kind = _KINDS[found["kind"]]
    return f"{found['path']}: {kind}" if "path" in found else kind[0].upper() + kind[1:]


def facts(found: Found) -> dict[str, str]:
    if found["kind"] == "catalog":
        return {name.capitalize(): text for name, text in found["summary"].items() if name != "profile"}
    if found["kind"] == "table":
        features = found.get("features", [])
        named = {"Rows": f"{found['rows']:,}", "Columns": some([c for c in found["columns"] if c not in features], 20)}
        named |= {"Features": _counted(features), "Settings": _settings(found.get("settings", {}))}
    else:
        named = _model(found) if found["kind"] == "model" else _state(found) | _raster(found) | _origin(found)
    return {name: text for name, text in named.items() if text}


def _state(found: Found) -> dict[str, str]:
    if "complete" not in found:
        return {}
    tiles = f"{found['finished_tiles']:,} of {found['tiles']:,} tiles"
    if found["complete"]:
        return {"State": f"complete: {tiles}"}
    return {"State": f"unfinished: {tiles} ({math.floor(100 * found['share'])}%). Run its job again to finish it."}


def _raster(found: Found) -> dict[str, str]:
    if "shape" not in found:
        return {}
    unit = {"metre": " m", "degree": "°", None: ""}.get(found["units"], f" {found['units']}")
    size = " × ".join(dict.fromkeys(f"{side:g}" for side in found["resolution"]))
    crs = found["crs"]
    named = {
        "Grid": f"{found['shape'][1]:,} × {found['shape'][0]:,} pixels of {size}{unit}",
        "CRS": "none" if crs is None else found["crs_name"] + (f" ({crs})" if len(crs) < 20 else ""),
        "Box": ", ".join(f"{edge:.4f}" for edge in found["bbox"]) + " (W, S, E, N)" if found["bbox"] else "",
        "Levels": some(found.get("levels", [])),
    }
    for dim, labels in found["dimensions"].items():
        stepped = dim in ("time", "month", "year") and len(labels) > 2
        named[dim.capitalize()] = f"{len(labels):,} steps, {labels[0]} to {labels[-1]}" if stepped else some(labels)
    layers = list(found["variables"].items())
    width = max((len(name) for name, _ in layers[:MOST_LAYERS]), default=0)
    lines = [f"{name:<{width}}  {_layer(layer)}" for name, layer in layers[:MOST_LAYERS]]
    named["Layers"] = "\n".join(lines + [f"and {len(layers) - MOST_LAYERS:,} more"] * (len(layers) > MOST_LAYERS))
    return named | {"Classes": _classes(dict(layers[:MOST_LAYERS]))}


def _classes(layers: Found) -> str:
    """Each legend once and, if there are several, after the layers that have it."""
    owners: dict[str, list[str]] = {}
    for name, layer in layers.items():
        if "classes" in layer:
            entries = [" ".join(dict.fromkeys([str(entry["code"]), entry["name"]])) for entry in layer["classes"]]
            owners.setdefault(some(entries, 12), []).append(name)
    return "\n".join(f"{', '.join(names)}: " * (len(owners) > 1) + key for key, names in owners.items())


def _layer(layer: Found) -> str:
    about = ", ".join(str(layer[key]) for key in ("long_name", "units") if key in layer)
    return f"{layer['dtype']:<8} ({', '.join(layer['dims'])})  {about}".rstrip()


def _origin(found: Found) -> dict[str, str]:
    if "settings" not in found:
        return {}
    settings, attrs = found["settings"], found.get("attributes", {})
    if made := settings.get("predict"):
        how = f"predict, with the {made['kind']} model" + (f" of {_value(made['target'])}" if made["target"] else "")
        named = {"Made by": how, "Features": _counted(made["features"]), "Settings": _settings(settings["of"])}
    elif "scenes" in attrs and "bands" in settings:
        verb = "stack" if settings["period"] == "pass" else "composite"
        named = {
            "Made by": f"{verb}, from {attrs['scenes']:,} scenes of {attrs['source']}",
            "Settings": _settings(settings),
        }
    elif "export" in settings:
        named = {"Made by": "export"}
    else:
        named = {"Settings": _settings(settings)}
    notes = (f"{topic.replace('_', ' ')}: {some(list(scenes), 3)}" for topic, scenes in found["notes"].items())
    return named | {"Notes": "\n".join(notes), "Format": f"{found['format']}, written by landloom {found['landloom']}"}


def _model(found: Found) -> dict[str, str]:
    summary = dict(found["summary"])
    rows = summary.pop("rows")
    return {
        "Kind": found["model"],
        "Predicts": f"{found['task']} of {_value(found['target'])}" if found["task"] else "",
        "Classes": some(found["classes"], 12),
        "Features": _counted(found["features"]),
        "Feature settings": _settings(found["feature_settings"]),
        "Settings": _settings(found["settings"]),
        "Training": _settings({"rows": rows} | {k: v for k, v in summary.items() if not isinstance(v, list | dict)}),
        "Layers": "\n".join(f"{name}: {about}" for name, about in found["layers"].items()),
        "Uncertainty": "calibrated, for intervals and the area of applicability" if found["uncertainty"] else "",
        "Format": str(found.get("format", "")),
    }


def _counted(names: list[str]) -> str:
    return f"{len(names):,}: {some(names, 6)}" if names else ""


def _settings(settings: Found) -> str:
    """Those that are set, in lines that fit a terminal."""
    lines = [""]
    for text in _pairs(settings):
        if lines[-1] and len(lines[-1]) + len(text) > 80:
            lines.append("")
        lines[-1] += f"{text}; "
    return "\n".join(textwrap.fill(line, 100, break_long_words=False) for line in lines).removesuffix(";")


def _pairs(settings: Found) -> list[str]:
    pairs = []
    for name, value in settings.items():
        if isinstance(value, Mapping) and name in ("features", "of"):
            pairs += _pairs(value)
        elif value not in (None, [], {}):
            pairs.append(f"{name}: {'a saved grid' if name == 'like' else _value(value)}")
    return pairs


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"({'; '.join(_pairs(value))})"
    if isinstance(value, list):
        return some([_value(entry) for entry in value])
    return f"{value:.4g}" if isinstance(value, float) else str(value)
