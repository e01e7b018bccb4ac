"""`landloom train`."""

from typing import Annotated

from typer import Argument, Option, echo

from landloom.cli import learning


def train(
    table: learning.Table,
    folder: Annotated[str, Argument(metavar="MODEL_DIR", help="Where to save the model.")],
    kind: learning.Kind,
    target: Annotated[str | None, learning.TARGET] = None,
    features: learning.Features = None,
    task: learning.Task = None,
    hidden: learning.Hidden = None,
    components: learning.Components = None,
    settings: learning.Settings = None,
    seed: learning.Seed = 0,
    uncertainty: Annotated[
        bool, Option("--uncertainty", help="Also cross-validate, for `predict --interval` and `--applicability`.")
    ] = False,
    split: learning.By = None,
    group: learning.Group = None,
    folds: learning.Folds = None,
    block_size: learning.BlockSize = None,
    buffer: learning.Buffer = None,
) -> None:
    """Fit a model to a table, and save it."""
    from landloom.errors import InputError
    from landloom.models.examples import as_table
    from landloom.models.saving import check_destination
    from landloom.publish.destination import check_folder
    from landloom.read.locations import absolute
    from landloom.splits import Split

    model = learning.build_model(kind, settings, seed, hidden=hidden, components=components)
    holding = Split(split, group=group, folds=folds, block_size=block_size, buffer=buffer, seed=seed)
    if not uncertainty and holding != Split(seed=seed):
        raise InputError("Options for folds serve only `--uncertainty`. Add that, or score with `landloom evaluate`.")
    check_destination(folder)
    check_folder(absolute(folder))
    rows = as_table(table)
    chosen = learning.columns(target, rows), learning.columns(features, rows)
    fitted = model.fit(rows, *chosen, task=task, uncertainty=uncertainty and holding)
    fitted.save(folder)
    echo(f"Saved to {folder}: {fitted}")
