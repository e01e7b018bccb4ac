import fsspec
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import landloom as ll
from landloom.read.tables import read_table, write_table
from support.web import serve

CLEAN = "site,x,y,EC\nBrückl,777853.12,3589067.4,138.9\nB 2,779843.5,3589469.75,232\nC,1200.25,3589000,\n"
TRUTH = pd.DataFrame(
    {
        "site": ["Brückl", "B 2", "C"],
        "x": [777853.12, 779843.5, 1200.25],
        "y": [3589067.4, 3589469.75, 3589000],
        "EC": [138.9, 232, np.nan],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)
SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("777853", "777.853").replace("3589", "3.589."),
    "thousands spaces": EUROPEAN.replace("777853", "777\u00a0853").replace("3589", "3 589 "),
    "thousands commas": CLEAN.replace("777853.12", '"777,853.12"').replace("1200.25", '"1,200.25"'),
    "Excel's hint": "sep=;\n" + EUROPEAN,
    "title": "Soil survey, spring 2021\n\n" + CLEAN,
    "padded title": "Soil survey,,,\nExported,2021,,\n,,,\n" + CLEAN,
    "comment": "# by the soil lab, 1, 2, 3\n" + CLEAN,
    "groups above the names": "where,where,where,lab\n" + CLEAN,
    "units below the names": f"{HEADER}\n,m,m,dS/m\n{BODY}",
    "empty rows": f"{HEADER}\n\n  \n{BODY},,,\n,,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces around names": CLEAN.replace("site,x", " site ,x "),
    "marks of a missing value": CLEAN.replace("3589000,", "3589000,#N/A"),
    "whole numbers with a point": CLEAN.replace("232", "232.0"),
}


def read_text(text, folder, name="t.csv"):
    (folder / name).write_bytes(text.encode())
    return read_table(folder / name)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_ordinary_spelling_gives_the_same_table(spelling, tmp_path):
    assert_frame_equal(read_text(SPELLINGS[spelling], tmp_path, "Soil (2).CSV"), TRUTH)


@given(
    st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=9),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), (" ", ".")]),
)
def test_numbers_survive_any_separator(tmp_path_factory, numbers, marks):
    table = pd.DataFrame({"a": numbers, "b": 0.25})
    text = table.to_csv(sep=marks[0], decimal=marks[1], index=False)
    assert_frame_equal(read_text(text, tmp_path_factory.mktemp("t")), table, check_dtype=False, check_exact=True)


def test_other_columns_settle_what_a_point_or_comma_means(tmp_path):
    assert read_text("a;b\n1.234;0,5\n", tmp_path).a[0] == 1234
    assert read_text("a;b\n1.234;0.5\n", tmp_path).a[0] == 1.234
    assert read_text("a;b\n1,234;0,5\n", tmp_path).a[0] == 1.234
    assert read_text('a,b\n"1,234",0.5\n', tmp_path).a[0] == 1234


def test_names_may_be_years_and_classes_may_look_like_missing_values(tmp_path):
    table = read_text("id,2019,2020,damage\nA,1.5,2.5,None\nB,3.5,4.5,NA\nC,1,2,high\n", tmp_path)
    assert list(table) == ["id", "2019", "2020", "damage"] and table.damage.tolist() == ["None", "NA", "high"]


def test_a_first_row_without_numbers_is_still_data(tmp_path):
    assert read_text("site,note,EC\nA,dry,\nB,wet,1.5\nC,wet,2\n", tmp_path).site.tolist() == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("x,y\n", "no rows"),
        ("1,2\n3,4\n", "no row of column names"),
        ("x,y,x\n1,2,3\n", "two columns called 'x'"),
        ("a;b\n1,234;5\n", r"'1,234' in column 'a' .*row 2"),
        ("x,y,EC\n1,5,2,5,3,5\n4,5,6,5,7,5\n", "more cells"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(text, message, tmp_path):
    with pytest.raises(ll.InputError, match=message):
        read_text(text, tmp_path)


def test_files_that_are_no_tables_are_refused(tmp_path):
    for name in ("a.csv", "a.xlsx", "a.parquet", "a.gpkg", "a.doc"):
        (tmp_path / name).write_bytes(CLEAN.encode("utf-16"))
        with pytest.raises(ll.InputError, match="UTF-8" if name == "a.csv" else name):
            read_table(tmp_path / name)
    with pytest.raises(ll.InputError, match="nothing at"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.filterwarnings("error::FutureWarning")
def test_excel_with_a_title_and_numbers_stored_as_text(tmp_path):
    rows = [["Soil survey"], [], list(TRUTH), *TRUTH.to_numpy().tolist()]
    rows[3][1], rows[4][3] = "777853,12", 1.234
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="notes", header=False, index=False)
        pd.DataFrame(rows).to_excel(book, sheet_name="data", header=False, index=False, startcol=1)
    assert_frame_equal(read_table(tmp_path / "t.xlsx"), TRUTH.assign(EC=[138.9, 1.234, np.nan]))


@pytest.mark.parametrize("name", ["t.gpkg", "t.geojson", "t.shp", "t.parquet"])
def test_vector_files_here_and_at_urls(name, tmp_path):
    table = gpd.GeoDataFrame(TRUTH, geometry=gpd.points_from_xy(TRUTH.x, TRUTH.y), crs=32639)
    table.to_file(tmp_path / name) if name == "t.shp" else write_table(table, tmp_path / name)
    fsspec.filesystem("memory").put(f"{tmp_path}/", f"/{tmp_path.name}/", recursive=True)
    for location in (tmp_path / name, f"memory://{tmp_path.name}/{name}"):
        found = read_table(location)
        assert_frame_equal(found, table, check_dtype=False)
        assert found.crs == table.crs


def test_text_that_looks_like_a_formula_is_saved_as_text(tmp_path):
    write_table(pd.DataFrame({"note": ["=1+1", "ok"], "value": [-1.5, 2]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "'=1+1,-1.5"


def test_real_tables_read_as_pandas_reads_them(data):
    for path in [data / "ardakan_salinity/soil.csv", *data.glob("coastal_salinity/*.csv")]:
        expected = pd.read_csv(path).select_dtypes("number")
        assert_frame_equal(read_table(path)[expected.columns], expected, check_dtype=False)


def test_no_row_is_lost_without_a_word(tmp_path, caplog):
    assert read_text("site,a,b\nA,-,-\nB,1,2\nC,1,2\n", tmp_path).site.tolist() == ["A", "B", "C"]
    for text in ("# saved by NumPy\n# id x y\nA 1 2\nB 3 4\n", "# id,x,y\nA,1,2\nB,3,4\n"):
        assert read_text(text, tmp_path).to_dict("list") == {"id": ["A", "B"], "x": [1, 3], "y": [2, 4]}
    assert not caplog.text
    assert read_text("id,x\nA,1\n# 2,2\n# 3,3\n", tmp_path).id.tolist() == ["A"]
    assert "2 rows of" in caplog.text


def test_long_identifiers_keep_every_digit(tmp_path):
    ids = read_text("id;x\n9007199254740993;1\n;2\n9007199254740995;3\n", tmp_path).id
    assert ids.dropna().tolist() == [9007199254740993, 9007199254740995]


def test_columns_that_a_format_cannot_hold(tmp_path):
    table = gpd.GeoDataFrame({"a": [1, "1b", None], "A": 2}, geometry=gpd.points_from_xy([0] * 3, [0] * 3), crs=4326)
    table.attrs = {"landloom": {"features": ["A"]}}
    write_table(table, tmp_path / "t.parquet")
    saved = read_table(tmp_path / "t.parquet")
    assert (saved.a.dropna().tolist(), saved.attrs, saved.crs) == (["1", "1b"], table.attrs, table.crs)
    with pytest.raises(ll.InputError, match="Rename the column"):
        write_table(table, tmp_path / "t.gpkg")


def test_a_notice_about_a_remote_table_holds_no_token(tmp_path, caplog):
    (tmp_path / "t.csv").write_text("x,y\n" + "1,2\n" * 9 + "1,about 2\n")
    with serve(tmp_path) as server:
        read_table(f"{server.url}/t.csv?sig=secret")
    assert "read as text" in caplog.text and "secret" not in caplog.text
