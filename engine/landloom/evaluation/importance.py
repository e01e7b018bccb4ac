"""Which features a fitted model relies on. `ll.evaluate(importance=True)` measures the same across folds."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from landloom.errors import InputError
from landloom.models.base import Model
from landloom.models.crossing import error, permuted_errors
from landloom.models.examples import Examples, as_table, choose_target, read_examples


def permutation_importance(model: Model, table: Any, *, repeats: int = 5, seed: int = 0) -> pd.Series:
    """The rise in error when each feature is shuffled. The error is the RMSE, or the share of wrong classes.

    Give a table of rows that the model never saw. At most 2,000 of them are used, `repeats` times each.
    """
    examples = _examples(model, table)
    rises = permuted_errors(model, examples, repeats, np.random.default_rng(seed), examples.x)
    return pd.Series(rises, pd.Index(model.features, name="feature"), name="importance")


def sensitivity(model: Model, table: Any) -> pd.Series:
    """The error with each feature held at its mean, over the error with it. Near 1, the model does not need it."""
    examples = _examples(model, table)
    x, errors = examples.x.copy(), []
    for feature, values in enumerate(examples.x.T):
        x[:, feature] = values.mean()
        errors.append(error(model, x, examples.y))
        x[:, feature] = values
    ratios = pd.Series(errors, pd.Index(model.features, name="feature"), name="sensitivity")
    return (ratios / error(model, x, examples.y)).fillna(1)


def _examples(model: Model, table: Any) -> Examples:
    """A table's complete rows, with classes numbered as the model numbers them."""
    schema, table = model.schema, as_table(table)
    if schema.task is None:
        raise InputError(f"This {model.kind} model has no target, so it has no error to raise. Use one that has.")
    examples = read_examples(table, choose_target(table, schema.target), schema.features, schema.task)
    if schema.task != "classes":
        return examples
    numbers = [schema.classes.index(schema.find_class(label)) for label in examples.schema.classes]
    return replace(examples, y=np.array(numbers)[examples.y])
