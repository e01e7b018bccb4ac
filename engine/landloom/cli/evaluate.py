"""`landloom evaluate`."""

import json
from typing import Annotated

from typer import Option, echo

from landloom.cli import learning
from landloom.cli.options import Json


def evaluate(
    table: learning.Table,
    kind: learning.Kind,
    target: Annotated[str, learning.TARGET],
    features: learning.Features = None,
    task: learning.Task = None,
    hidden: learning.Hidden = None,
    settings: learning.Settings = None,
    split: learning.By = None,
    group: learning.Group = None,
    folds: learning.Folds = None,
    block_size: learning.BlockSize = None,
    buffer: learning.Buffer = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class that precision, recall and IoU are about. Default: all.")
    ] = None,
    importance: Annotated[bool, Option("--importance", help="Also measure permutation importance.")] = False,
    seed: learning.Seed = 0,
    as_json: Json = False,
) -> None:
    """Score a kind of model on held-out rows, beside a naive baseline."""
    from landloom.evaluation import scoring
    from landloom.models.examples import as_table
    from landloom.splits import Split

    model = learning.build_model(kind, settings, seed, hidden=hidden)
    holding = Split(split, group=group, folds=folds, block_size=block_size, buffer=buffer, seed=seed)
    rows = as_table(table)
    result = scoring.evaluate(
        model,
        rows,
        learning.columns(target, rows) or [],
        learning.columns(features, rows),
        split=holding,
        task=task,
        positive=positive,
        importance=importance,
        seed=seed,
    )
    echo(json.dumps(result.to_dict(), indent=2) if as_json else result)
