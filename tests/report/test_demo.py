import numpy as np
import pytest

import landloom as ll
from landloom.report.legends import declared_classes
from landloom.studies.demo import folder, story
from landloom.studies.demo.landscape import COLORS, Landscape
from support.demo import demo_folder, in_demo  # noqa: F401


@pytest.fixture
def quick(monkeypatch):
    """The demo without its work."""
    monkeypatch.setattr(story, "_tell", lambda place: (place / "report.html").write_text("new"))


def test_the_map_recovers_the_invented_landscape(demo_folder):  # noqa: F811
    mapped = ll.open(demo_folder / "map.zarr").prediction
    names = np.array(["", *(entry.name for entry in declared_classes(mapped.attrs))])[mapped.values]
    agreement = (names == np.array(list(COLORS))[Landscape.invent(np.random.default_rng(1)).cover]).mean()
    report = (demo_folder / "report.html").read_text()
    assert agreement > 0.95
    assert f"matches it at {agreement:.1%}" in report
    assert "synthetic" in report
    assert {path.name for path in demo_folder.iterdir()} == {*folder.NAMES, folder.LIST}


@pytest.mark.usefixtures("quick")
def test_it_runs_again_and_leaves_other_files(in_demo, cli):  # noqa: F811
    (in_demo / "notes.txt").write_text("mine")
    assert [cli("demo", ".")[0] for _ in range(2)] == [0, 0]
    assert [(in_demo / name).read_text() for name in ("notes.txt", "report.html")] == ["mine", "new"]


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("name", ["plots.gpkg", "model/notes.txt"])
def test_what_the_user_changed_is_not_replaced(in_demo, cli, name):  # noqa: F811
    (in_demo / name).write_text("mine")
    status, text = cli("demo", in_demo)
    assert (status, "has changed" in text, (in_demo / name).read_text()) == (2, True, "mine")
    assert (in_demo / "archive/items.json").exists()


@pytest.mark.usefixtures("quick")
def test_a_users_own_file_is_not_replaced(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "report.html").write_text("mine")
    assert [cli("demo", place)[0] for place in (".", "report.html", "memory://demo")] == [2, 2, 2]
    assert (cli("demo")[0], (tmp_path / "landloom-demo/report.html").exists()) == (0, True)
    assert (tmp_path / "report.html").read_text() == "mine"
