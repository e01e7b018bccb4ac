"""How good a model or a map is: scores with intervals, baselines, importance and area estimates."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Evaluation": "evaluation.scoring",
    "Scores": "evaluation.metrics",
    "Split": "splits",
    "estimate_areas": "evaluation.areas",
    "evaluate": "evaluation.scoring",
    "olofsson": "evaluation.areas",
    "permutation_importance": "evaluation.importance",
    "score": "evaluation.metrics",
    "score_groups": "evaluation.metrics",
    "sensitivity": "evaluation.importance",
    "spearman_windows": "evaluation.windows",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'landloom.evaluation' has no attribute {name!r}")
    return getattr(import_module(f"landloom.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
