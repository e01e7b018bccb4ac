"""Options that `train` and `evaluate` share."""

import json
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from landloom.errors import InputError
from landloom.lists import split_list

if TYPE_CHECKING:
    from landloom.models.base import Model

KINDS = (
    "linear, mlp, mlp-ard, xgboost, forest, autoencoder, conv-autoencoder, masked-autoencoder, guided-autoencoder, "
    "pca, som, oc-som, oc-svm, threshold or climate-net"
)

Table = Annotated[str, Argument(metavar="TABLE", help="Labels and features, as `landloom sample` writes them.")]
Kind = Annotated[str, Option("--model", metavar="KIND", help=f"{KINDS}.")]
TARGET = Option(metavar="COLUMN", help="The column to predict, or a,b,c for the fractions of classes.")
Features = Annotated[
    str | None, Option(metavar="A,B,C", help="Columns, or patterns such as 'NDVI_*'. Default: the sampled features.")
]
Task = Annotated[str | None, Option(metavar="values|classes", help="What the target holds. Default: judged from it.")]
Hidden = Annotated[str | None, Option(metavar="64,64", help="A network's hidden layers.")]
Components = Annotated[str | None, Option(metavar="N", help="Components of an autoencoder or PCA.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other setting of the model, such as solver=lm.")
]
Seed = Annotated[int, Option(metavar="N", help="Fixes every random choice.")]
By = Annotated[
    str | None,
    Option(metavar="HOW", help="Hold out blocks, group, year or random. Default: blocks, if there are coordinates."),
]
Group = Annotated[str | None, Option(metavar="COLUMN", help="Hold out whole groups, named by this column.")]
Folds = Annotated[int | None, Option(metavar="N", help="Default: 10, or 5 for more than 2,000 rows.")]
BlockSize = Annotated[float | None, Option(metavar="METRES", help="A block's side. Default: about 40 blocks.")]
Buffer = Annotated[
    float | None, Option(metavar="METRES", help="Drop training rows this near a test row. Default: a tenth of a block.")
]


def build_model(kind: str, pairs: list[str] | None, seed: int, **typed: str | None) -> "Model":
    """A model from `--set NAME=VALUE` and the settings that have options of their own."""
    from landloom.models.kinds import create

    for pair in pairs or []:
        name, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"--set {pair} has no value. Write it as NAME=VALUE, such as solver=lm.")
        typed[name.strip().replace("-", "_")] = text
    return create(kind, **{"seed": seed} | {name: _value(text) for name, text in typed.items() if text is not None})


def columns(text: str | None, table: Any) -> list[str] | None:
    """The entries of `a,b,c`, unless the whole is a column's name."""
    return None if text is None else [text] if text in table.columns else split_list(text)


def _value(text: str) -> Any:
    plain = text.strip()
    try:
        return json.loads({"true": "true", "false": "false", "yes": "true", "no": "false"}.get(plain.lower(), plain))
    except ValueError:
        return [_value(part) for part in plain.strip("()[]").split(",") if part.strip()] if "," in plain else plain
