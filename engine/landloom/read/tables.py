"""Tables as people save them: CSV, Excel, Parquet and vector files, at any fsspec URL."""

import csv
import io
import logging
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from landloom.errors import InputError, LandloomError, redact
from landloom.read.cells import is_number, typed
from landloom.read.downloads import download
from landloom.read.locations import Location, absolute, filesystem, is_local
from landloom.read.stamps import file_info

TEXT = (".csv", ".tsv", ".txt", ".tab")
SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".geoparquet", ".pq")
VECTORS = (".gpkg", ".geojson", ".json", ".shp", ".zip", ".fgb", ".kml", ".gml", ".gdb")

_SEPARATORS = ("\t", ";", ",", "|", " ")
_LOOK_AHEAD = 200  # rows in which the separator and the header are looked for


def is_table(location: Location) -> bool:
    return _name(location).endswith((*TEXT, *SHEETS, *PARQUET, *VECTORS))


def read_table(location: Location, storage_options: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """A table, as a GeoDataFrame where the file has geometries. A Parquet file keeps its `attrs`."""
    name, shown = _name(location), redact(os.fspath(location))
    if not is_table(location):
        raise InputError(f"{shown} is not a table. Give CSV, Excel, Parquet, GeoPackage, GeoJSON or a Shapefile.")
    with _local_copy(absolute(location), storage_options) as path:
        try:
            reader = _parquet if name.endswith(PARQUET) else _vectors if name.endswith(VECTORS) else None
            table = reader(path) if reader else _sheet(path, shown) if name.endswith(SHEETS) else _text(path, shown)
        except (LandloomError, MemoryError):
            raise
        except Exception as error:  # each library has its own kinds
            raise InputError(f"{shown} cannot be read ({str(error).strip()}). Save it again.") from None
    if not len(table):
        raise InputError(f"{shown} has no rows of data. Check that it was saved whole.")
    return table


def write_table(table: pd.DataFrame, location: Location) -> None:
    """Save a table as Parquet, which alone keeps its `attrs`, or as CSV, GeoPackage or GeoJSON."""
    suffix = table_format(location)
    fs, path = filesystem(location)
    with TemporaryDirectory() as folder:
        saved = Path(folder, PurePosixPath(path).name)
        if suffix in PARQUET:
            # Parquet has one type to a column, and a spreadsheet's may hold both numbers and text.
            mixed = [name for name in table.select_dtypes("object") if table[name].dropna().map(type).nunique() > 1]
            table = table.astype(dict.fromkeys(mixed, "string")) if mixed else table
            table.to_parquet(saved, index=False, compression="lz4", use_dictionary=False)
        elif suffix == ".csv":
            table.map(_inert).rename(columns=_inert).to_csv(saved, index=False)
        else:
            try:
                table.to_file(saved)
            except RuntimeError as error:
                raise InputError(
                    f"{location} cannot be saved ({error}). Its format ignores the case of column names, and keeps fid "
                    "for itself. Rename the column, or save the table as Parquet."
                ) from None
        if is_local(absolute(location)):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        fs.put_file(str(saved), path)


def table_format(location: Location) -> str:
    suffix = PurePosixPath(_name(location)).suffix
    if suffix not in (*PARQUET, ".csv", ".gpkg", ".geojson"):
        raise InputError(f"A table cannot be saved as {location}. End its name in .parquet, .csv, .gpkg or .geojson.")
    return suffix


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula, marked as text."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) else cell


def _unmarked(cell: Any) -> Any:
    """Text as it was before `_inert`."""
    return cell[1:] if isinstance(cell, str) and cell and _inert(cell[1:]) == cell else cell


def _name(location: Location) -> str:
    url = absolute(location)
    return (url if is_local(url) else url.partition("?")[0]).rstrip("/").lower()


@contextmanager
def _local_copy(url: str, options: Mapping[str, Any] | None) -> Iterator[Path]:
    if is_local(url):
        file_info(url, None)
        yield Path(url)
        return
    with TemporaryDirectory() as folder:
        copy = Path(folder, PurePosixPath(_name(url)).name)
        download(url, options, copy)
        for companion in (".dbf", ".shx", ".prj", ".cpg") if copy.suffix == ".shp" else ():
            with suppress(InputError):  # which says that there is none
                download(re.sub(r"\.shp(?=$|\?)", companion, url), options, copy.with_suffix(companion))
        yield copy


def _parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    stated = pyarrow.parquet.ParquetDataset(path).schema.metadata or {}
    if b"geo" in stated:
        import geopandas

        table = geopandas.read_parquet(path)
    else:
        table = pd.read_parquet(path)
    # Parquet keeps the categories of text, but hands those of numbers back as plain numbers.
    classes = [name for name in table.attrs.get("landloom", {}).get("classes", ()) if name in table]
    for name in classes:
        table[name] = table[name].astype("category")
    return table


def _vectors(path: Path) -> pd.DataFrame:
    import geopandas

    layers = geopandas.list_layers(path)
    spatial = layers.name[layers.geometry_type.notna()].tolist()
    if len(spatial) > 1:
        raise InputError(
            f"{path.name} has several layers: {', '.join(spatial)}. Save the one that you need alone, or read it with "
            "geopandas.read_file(path, layer=...)."
        )
    with warnings.catch_warnings(action="ignore"):
        return geopandas.read_file(path, layer=next(iter(spatial), 0))


def _sheet(path: Path, shown: str) -> pd.DataFrame:
    """The first sheet that holds a table."""
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, engine="calamine", keep_default_na=False)
    filled = {name: sheet for name, sheet in sheets.items() if min(sheet.shape) > 1}
    if not filled:
        return pd.DataFrame()
    name, sheet = next(iter(filled.items()))
    if len(filled) > 1:
        logging.getLogger("landloom").warning(f"{shown} has several sheets. The first, {name!r}, is read.")
    rows = sheet.head(_LOOK_AHEAD).astype(str).to_numpy().tolist()
    header, start = _find_header(rows, shown)
    return _tidy(sheet.iloc[start:], rows[header], shown)


def _text(path: Path, shown: str) -> pd.DataFrame:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{shown} is not UTF-8 text. Save it as UTF-8, which Excel calls 'CSV UTF-8'.") from None
    text = _uncommented(re.sub(r"(?m)^(?:```|sep=).*$", "", text), shown)  # a code fence, or Excel's hint
    if not text.strip():
        return pd.DataFrame()
    lines = [line.strip(" \n") for line in islice(io.StringIO(text), _LOOK_AHEAD)]
    separator = max(_SEPARATORS, key=lambda candidate: _regularity(_rows(lines, candidate), candidate))
    rows = _rows(lines, separator)
    header, start = _find_header(rows, shown)
    body = pd.read_csv(
        io.StringIO(text), sep=r"\s+" if separator == " " else separator, skiprows=start, skipinitialspace=True,
        names=range(max(map(len, rows))), skip_blank_lines=False, low_memory=False, float_precision="round_trip",
        keep_default_na=False, na_values=[""],
        dtype=None if separator == "," else object,  # where commas may be decimal, 1.234 may be over a thousand
    )  # fmt: skip
    body.index += start
    if (spilt := body.iloc[:, len(rows[header]) :].notna().any(axis=1)).any():
        raise InputError(
            f"Row {spilt.idxmax() + 1} of {shown} has more cells than there are column names. Name every column, and "
            "if numbers have decimal commas, separate the cells with semicolons."
        )
    table = _tidy(body, [_unmarked(name) for name in rows[header]], shown)
    for name in table.columns[table.dtypes == "object"] if "'" in text else ():
        table[name] = table[name].map(_unmarked)
    return table


def _uncommented(text: str, shown: str) -> str:
    """Comments as empty lines. One just above the data holds the column names, as NumPy and loggers write them."""
    if top := re.match(r"(?:(?:# .*)?\n)*# (.*)\n(?!# )(.*)", text):
        names, first = ([cell for cell in re.split(r"[\s,;|]+", line) if cell] for line in top.groups())
        if any(map(is_number, first)) and not any(map(is_number, names)) and 1 < len(names) == len(first):
            text = text[: top.start(1) - 2] + text[top.start(1) :]
    start = re.search(r"(?m)^[^#\n]", text)
    if start and (rows := len(re.findall(r"(?m)^# .*[,;\t]", text[start.start() :]))):
        logging.getLogger("landloom").warning(
            f"{rows} rows of {shown} start with '# ', so they are taken for comments."
        )
    return re.sub(r"(?m)^#[ \t].*$", "", text)


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    csv.field_size_limit(2**30)  # a polygon as text is one long cell
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _regularity(rows: list[list[str]], separator: str) -> tuple[bool, int]:
    """Whether a separator gives most rows the same several cells, and how many rows. Spaces are the last resort."""
    widths = Counter(len(row) for row in rows if any(row))
    count = max((count for width, count in widths.items() if width > 1), default=0)
    return separator != " " and 2 * count > widths.total(), count


def _find_header(rows: list[list[str]], shown: str) -> tuple[int, int]:
    """The row of column names, below any title or row of groups, and the first row of data, below any of units."""
    cells = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    counts = sorted(len(row) for row in cells if row) or [0]
    wide = [n for n, row in enumerate(cells) if len(row) >= max(min(2, counts[-1]), 0.6 * counts[len(counts) // 2])]
    numeric = [n for n in wide if any(map(is_number, cells[n]))]
    # Data starts where numbers do for good. Names may be numbers too, such as years, and so may a title.
    most = sorted(sum(map(is_number, cells[n])) for n in numeric) or [0]
    data = next((n for n in numeric if 2 * sum(map(is_number, cells[n])) > most[len(most) // 2]), None)
    above = [n for n in wide if data is not None and n < data]
    if not above and all(map(is_number, cells[wide[0]])):
        if wide[0] and len(cells[wide[0] - 1]) > 1:
            return wide[0] - 1, wide[0]
        raise InputError(f"{shown} has no row of column names. Add one above the data, such as lon,lat,value.")
    header = max(above or wide[:1], key=lambda n: (len(set(cells[n])), not _is_units(cells[n]), -n))
    between = [n for n in range(header + 1, data or 0) if cells[n]]
    return header, between[0] + 1 if len(between) == 1 and _is_units(cells[between[0]]) else header + 1


def _is_units(cells: Sequence[str]) -> bool:
    unit = re.compile(r"[(\[].*[)\]]|.*[/°%].*|-|k?m|[cm]m|k?g|s|deg(rees?)?|units?|ppm|dB", re.IGNORECASE)
    units = [cell for cell in cells if unit.fullmatch(cell) and cell.lower() != "n/a"]
    return 2 * len(units) >= len(cells) and bool(set(units) - {"-"})  # dashes alone mark missing values


def _tidy(body: pd.DataFrame, header: list[str], shown: str) -> pd.DataFrame:
    """Named, typed columns, without empty rows and the empty columns that have no name."""
    names = [name.strip() for name in header] + [""] * (body.shape[1] - len(header))
    body.columns = [name or f"column_{n}" for n, name in enumerate(names, 1)]
    if repeated := [name for name, count in Counter(body.columns).items() if count > 1]:
        raise InputError(f"{shown} has two columns called {repeated[0]!r}. Give each its own name.")
    table = typed(body, shown)
    kept = [column for column, name in zip(table, names, strict=True) if name or table[column].notna().any()]
    table = table[kept].dropna(how="all").reset_index(drop=True)
    for name in table.select_dtypes("float"):  # so that 12.0, or an empty row, does not change a column's type
        if ((table[name] % 1 == 0) & (table[name].abs() < 2**53)).all():
            table[name] = table[name].astype("int64")
    return table
