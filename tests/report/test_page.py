from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import landloom as ll
from landloom.report.page import Page
from landloom.report.tables import column_text, lay_out
from support.pictures import AWKWARD, make_cube

MARKUP = '<script src="x.js">"{{ 6*7 }}" & </script>'


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_all_text_stays_text_and_nothing_is_fetched():
    page = Page(MARKUP, MARKUP, {MARKUP: MARKUP}, MARKUP, MARKUP).section(MARKUP, MARKUP).bullets(MARKUP)
    page.table(pd.DataFrame({MARKUP: [MARKUP]}, pd.Index([MARKUP], name=MARKUP)), MARKUP).protocol({MARKUP: MARKUP})
    parsed = Parsed(page.figure(ll.plot.figure(size=(1, 1))[0], MARKUP).html())
    assert parsed.texts.count(MARKUP) == 18
    assert "script" not in dict(parsed.tags)
    assert dict(parsed.tags)["img"]["alt"] == MARKUP
    assert all(attrs[key].startswith("data:") for _, attrs in parsed.tags for key in attrs.keys() & {"src", "href"})


def test_tokens_stay_out():
    url = "https://me:SECRET@host.invalid/a.tif?sig=SECRET&b=c d"
    page = Page("a", url, command=["landloom", "info", url.removesuffix(" d"), "my file"]).facts({"input": url})
    assert "SECRET" not in (html := page.table(pd.DataFrame({"file": [url]})).html())
    assert "landloom info https://host.invalid/a.tif 'my file'" in Parsed(html).texts


def test_only_a_report_is_replaced(tmp_path):
    for title in ("first", "second"):
        Page(title, "é").save(tmp_path / "new/report.html")
    assert {"second", "é"} <= set(Parsed((tmp_path / "new/report.html").read_text("utf-8")).texts)
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(ll.InputError, match="not a landloom report"):
        Page("a", "b").save(tmp_path / "mine.html")


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([0.06341, 0.0608, np.nan], ["0.0634", "0.0608", "–"]),
        ([1234567, 3.0], ["1,234,567", "3"]),
        ([-12.345, 45.6, -0.001], ["−12.3", "45.6", "0.0"]),
        ([1.5e-9, 2e-9], ["1.50e-09", "2.00e-09"]),
        ([True, None, "a", np.inf], ["yes", "–", "a", "inf"]),
    ],
)
def test_a_column_gets_the_decimals_that_it_needs(values, texts):
    assert column_text(values) == texts


def test_tables_show_a_meaningful_index_and_take_formats():
    frame = pd.DataFrame({"year": [2023, 2024], "share": [0.5, 0.25], "note": ["", "ok"]})
    table = lay_out(frame, {"share": ".0%"}, bold=[1])
    assert table.rows == [(False, ("2023", "50%", "")), (True, ("2024", "25%", "ok"))]
    assert table.numeric == [True, True, False]
    assert lay_out(frame.set_index(["note", "year"]).share).header == ["note", "year", "share"]


def test_notebook_views_keep_names_as_text():
    rows = pd.DataFrame({MARKUP: np.arange(40.0) % 4, "kind": AWKWARD * 10})
    cube = make_cube().rename(NDVI=MARKUP)
    result = ll.evaluate("linear", rows, "kind", folds=2, importance=True)
    for thing in (ll.models.Linear().fit(rows, "kind"), result, ll.dry_run(cube), ll.info(cube)):
        parsed = Parsed(thing._repr_html_())
        assert not {"script", "b"} & set(dict(parsed.tags))
        assert any(MARKUP in text for text in parsed.texts)
    assert "not fitted" in ll.models.MLP()._repr_html_()


def test_scores_given_as_text_line_up_and_have_true_minus_signs():
    table = lay_out(pd.DataFrame({"R²": ["-0.04 (-0.2 to 1e-3)"], "p": ["<0.001"], "name": ["-x -1"]}))
    assert (table.numeric, table.rows[0][1]) == ([True, True, False], ("−0.04 (−0.2 to 1e-3)", "<0.001", "-x -1"))
