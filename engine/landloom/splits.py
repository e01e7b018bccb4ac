"""Folds for cross-validation. Nearby rows resemble each other, so by default whole blocks of land are held out."""

import logging
import re
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real

import numpy as np
import pandas as pd

from landloom.errors import InputError, unknown

METHODS = ("blocks", "group", "year", "random")
EARTH_RADIUS_M = 6_371_007.2
BLOCKS = 40  # by default: enough to resample for an interval, and few enough to be large
DEGREES = ("lon|long|lng|longitude|decimallongitude", "lat|latitude|decimallatitude")
PLANAR = ("x|easting|pointx|xcoord|coordx|utmx|xutm|utme", "y|northing|pointy|ycoord|coordy|utmy|yutm|utmn")


@dataclass(frozen=True)
class Folds:
    """A table's rows, dealt into folds. Iterating gives each fold's training and test rows, as positions."""

    fold: np.ndarray  # of each row
    groups: np.ndarray  # of each row: its block, group, year or polygon. A group lies in one fold.
    about: str
    places: np.ndarray | None = None
    buffer: float = 0.0
    random: bool = False  # the groups are only rows or polygons

    def __len__(self) -> int:
        return int(self.fold.max()) + 1

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for fold in range(len(self)):
            train, test = np.flatnonzero(self.fold != fold), np.flatnonzero(self.fold == fold)
            if self.places is not None and self.buffer:
                from scipy.spatial import KDTree

                gaps, _ = KDTree(self.places[test]).query(self.places[train], distance_upper_bound=self.buffer)
                train = train[np.isinf(gaps)]
            if len(train) < 2:
                raise InputError(
                    f"Too few rows are left to train on with {self.about}. Add labels, or shrink the buffer."
                )
            yield train, test


@dataclass(frozen=True)
class Split:
    """How to hold rows out. Blocks and random folds keep together the rows of a `label_id`: a polygon's pixels.

    by: "blocks", "group", "year" or "random", or the name of a column of groups. By default blocks where the table has
        coordinates, and otherwise random.
    group: The column for "group".
    folds: How many. By default 10, or 5 above 2,000 rows. With no more groups than folds, each is left out in turn.
    block_size: The side of a block, in metres; for x and y with no CRS, in their units. By default about 40 blocks
        hold rows.
    buffer: Training rows closer than this to a test row are dropped. By default a tenth of a block, if any.
    seed: Fixes which groups share a fold.
    """

    by: str | None = None
    _: KW_ONLY
    group: str | None = None
    folds: int | None = None
    block_size: float | None = None
    buffer: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.by, str | None):
            raise InputError(f"The split {self.by!r} must be one of {', '.join(METHODS)}, or the name of a column.")
        if self.folds is not None and not (isinstance(self.folds, Integral) and self.folds >= 2):
            raise InputError(f"Cross-validation needs a whole number of at least 2 folds, not {self.folds!r}.")
        if self.block_size is not None and not (isinstance(self.block_size, Real) and 0 < self.block_size < np.inf):
            raise InputError(f"The block size {self.block_size!r} must be a distance above 0, such as 5000.")
        if self.buffer is not None and not (isinstance(self.buffer, Real) and self.buffer >= 0):
            raise InputError(f"The buffer {self.buffer!r} must be a distance, 0 or more.")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise InputError(f"The seed {self.seed!r} must be a whole number, 0 or more.")

    def group_column(self, table: pd.DataFrame) -> str | None:
        """The column that names the groups, if one does."""
        by = (self.by or "group").lower()
        if by not in METHODS and by not in {name.lower() for name in table.columns}:
            raise unknown("split", self.by, [*METHODS, *table.columns])
        if self.group is not None and by != "group":
            raise InputError(f"A group column cannot be used with the split {self.by!r}. Give one or the other.")
        name = self.group if by in METHODS else self.by
        return None if name is None else column(table, name)

    def __call__(self, table: pd.DataFrame) -> Folds:
        named, labels = self.group_column(table), label_groups(table)
        by = "group" if named else (self.by or "").lower()
        if self.block_size and by not in ("", "blocks"):
            raise InputError(f"A block size cannot be used with a split by {named or by}. Give one or the other.")
        ground = _Ground.of(table) if by in ("", "blocks") or self.buffer else None
        if ground is None and (by == "blocks" or self.buffer or self.block_size):
            raise InputError(
                "Blocks and buffers need coordinates: a geometry, or columns such as x and y or lon and lat. "
                "Add them, or split by group, by year or at random."
            )
        buffer = self.buffer or 0.0
        if ground is not None and by in ("", "blocks"):
            groups, size = ground.blocks(labels, self.block_size)
            buffer = size / 10 if self.buffer is None else buffer
            what = f"blocks of {ground.length(size)}"
        elif by == "year":
            groups, what = _years(table), "years"
        elif by == "group":
            groups, what = _groups(table, named, labels), f"groups of {named}"
        else:
            groups, what = labels, "random rows" if labels.max() + 1 == len(table) else "random labels"
        index, names = pd.factorize(groups, sort=True)
        if len(names) < 2:
            raise InputError(f"All rows lie in one of the {what}, so none can be held out. Choose another split.")
        count = min(self.folds or (10 if len(table) <= 2000 else 5), len(names))
        about = f"{count} folds of {len(names):,} {what}"
        about += f", with a buffer of {ground.length(buffer)}" if ground and buffer else ""
        fold = _deal(np.bincount(index), count, np.random.default_rng(self.seed))[index]
        return Folds(fold, groups, about, ground.places if ground else None, buffer, groups is labels)


def column(table: pd.DataFrame, name: str, what: str = "column") -> str:
    """The table's spelling of a column's name, which may be given in another letter case."""
    if name in table.columns:
        return name
    alike = [other for other in table.columns if str(other).casefold() == str(name).strip().casefold()]
    if len(alike) != 1:
        raise unknown(what, name, table.columns)
    return alike[0]


def is_axis(name: str, spellings: str) -> bool:
    """Whether a column is one of `DEGREES` or `PLANAR`, whatever its letter case, punctuation and unit."""
    return bool(re.fullmatch(f"({spellings})(m|deg|degrees|dd|e|n|wgs84)?", re.sub(r"[\W_]", "", str(name).lower())))


def label_groups(table: pd.DataFrame) -> np.ndarray:
    """A number from 0 for each row's source point or polygon. A row without one stands alone."""
    index = pd.factorize(table["label_id"])[0] if "label_id" in table.columns else np.full(len(table), -1)
    alone = index < 0
    index[alone] = index.max() + 1 + np.arange(alone.sum())
    return index


@dataclass(frozen=True)
class _Ground:
    """Where the rows are. On a sphere they are points in three dimensions, so the date line and poles are no edge."""

    places: np.ndarray
    unit: str

    @classmethod
    def of(cls, table: pd.DataFrame) -> "_Ground | None":
        if (found := _coordinates(table)) is None:
            return None
        xy, degrees, unit = found
        if not np.isfinite(xy).all():
            lost = np.count_nonzero(~np.isfinite(xy).all(axis=1))
            raise InputError(
                f"{lost:,} rows have no coordinates, so they fit no block. Remove them, or split at random."
            )
        if not degrees:
            return cls(xy, unit)
        lon, lat = np.radians(xy).T
        return cls(EARTH_RADIUS_M * np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], "m")

    def length(self, distance: float) -> str:
        return f"{distance / 1000:g} km" if self.unit == "m" and distance >= 1000 else f"{distance:g} {self.unit}"

    def blocks(self, labels: np.ndarray, size: float | None) -> tuple[np.ndarray, float]:
        """Each row's block, which is that of its label's centre, and the blocks' size."""
        centres = np.stack([np.bincount(labels, axis) for axis in self.places.T], axis=1) / np.bincount(labels)[:, None]
        if size is None:
            extent = float(np.ptp(centres, axis=0).max()) or 1.0
            sizes = [float(f"{extent / 2 * 0.8**step:.2g}") for step in range(40)]
            some = centres[:: len(centres) // 20_000 + 1]
            enough = min(BLOCKS, max(2, len(np.unique(some, axis=0)) // 3))
            size = next((size for size in sizes if _cells(some, size).max() + 1 >= enough), sizes[-1])
        if np.median(np.linalg.norm(self.places - centres[labels], axis=1)) > 3 * size:
            logging.getLogger("landloom").warning(
                "Rows that share a label_id lie blocks apart, yet are held out together. If the table joins several "
                "samples, give each its own numbers."
            )
        return _cells(centres, size)[labels], size


def _cells(places: np.ndarray, size: float) -> np.ndarray:
    x, y = places.T[:2]
    if places.shape[1] == 3:  # bands of latitude, each cut into blocks of equal width
        lon, y = np.arctan2(y, x), EARTH_RADIUS_M * np.arctan2(places[:, 2], np.hypot(x, y))
        middle = np.clip((np.floor(y / size) + 0.5) * size / EARTH_RADIUS_M, -1.57, 1.57)
        x = EARTH_RADIUS_M * lon * np.cos(middle)
    return np.unique(np.floor(y / size) + 1j * np.floor(x / size), return_inverse=True)[1]


def _coordinates(table: pd.DataFrame) -> tuple[np.ndarray, bool, str] | None:
    """`[row, (x, y)]`, whether they are degrees, and otherwise their unit."""
    if getattr(table, "active_geometry_name", None) in table.columns:
        box, crs = table.geometry.bounds.to_numpy(), table.crs
        xy = (box[:, :2] + box[:, 2:]) / 2
        if crs is None or crs.is_geographic:
            return xy, crs is not None, "units"
        return xy * crs.axis_info[0].unit_conversion_factor, False, "m"
    for axes in DEGREES, PLANAR:
        names = [next((name for name in table.columns if is_axis(name, axis)), None) for axis in axes]
        if None not in names:
            xy = table[names].apply(pd.to_numeric, errors="coerce").to_numpy(float)
            return xy, axes is DEGREES and not (np.abs(xy) > (360, 90)).any(), "units"
    if "geometry" in table.columns:  # as a CSV file or a join with a plain data frame leaves it
        import shapely

        box = shapely.bounds(shapely.from_wkt(table["geometry"].astype(str), on_invalid="ignore"))
        return (box[:, :2] + box[:, 2:]) / 2, False, "units"
    return None


def _years(table: pd.DataFrame) -> np.ndarray:
    names = {str(name).lower(): name for name in table.columns}
    name = next((names[key] for key in ("year", "time", "date") if key in names), None)
    if name is None:
        raise InputError("A split by year needs a column named year, time or date. Add one, or split by group.")
    # A year has four digits however the rest of the date is spelled, and they come first in one such as 20200131.
    text = table[name].astype(str)
    years = text.str.extract(r"(?<!\d)([12]\d{3})(?:[01]\d(?:[0-3]\d)?)?(?!\d)")[0]
    if years.isna().any():
        raise InputError(f"{name!r} has {text[years.isna()].iloc[0]!r}, which gives no year. Write it as 2020-01-31.")
    return years.to_numpy().astype(int)


def _groups(table: pd.DataFrame, name: str | None, labels: np.ndarray) -> np.ndarray:
    if name is None:
        raise InputError("A split by group needs the column that names the groups, such as `--group field`.")
    if table[name].isna().any():
        raise InputError(f"{table[name].isna().sum():,} rows have no {name!r}. Fill them in or remove them.")
    groups = table[name].to_numpy()
    return groups.astype(str) if groups.dtype == object else groups


def _deal(sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for each group. In random order, each goes to the fold that has the fewest rows so far."""
    if count == len(sizes):
        return np.arange(count)
    order = rng.permutation(len(sizes))
    if sizes.max() * 20 * count < sizes.sum() or sizes.max() == sizes.min():
        return np.argsort(order) % count
    fold, rows = np.empty(len(sizes), int), np.zeros(count)
    for group in order:
        fold[group] = rows.argmin()
        rows[fold[group]] += sizes[group]
    return fold
