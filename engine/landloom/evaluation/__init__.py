"""How good a model or a map is: scores with intervals, baselines, importance and area estimates."""

from typing import Any

from landloom import _first_use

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
    return _first_use(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return __all__
