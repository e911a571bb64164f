import re
from dataclasses import replace
from pathlib import Path

import pytest
from matplotlib import pyplot

import curvewise as cw
from curvewise import lessons
from curvewise.present.listing import Listing


def test_every_lesson_has_a_text_a_seed_and_defaults_in_range():
    catalogue = lessons.catalogue()
    assert len(catalogue) == 18
    for lesson in catalogue:
        assert len(lesson.text) >= 2
        assert "seed" in lesson.settings
        assert all(least <= default <= most for default, least, most in lesson.settings.values())


def test_the_seed_sets_the_data():
    first, again, other = (lessons.run("evidence", seed=seed).numbers for seed in (1, 1, 2))
    pyplot.close("all")
    assert first == again != other


def test_the_page_holds_its_pictures_and_escapes_text(tmp_path):
    result = replace(lessons.run("svd", rank=2), tables=(Listing(["<i>"], [["<script>"]]),))
    page = lessons.write_course(tmp_path / "new", [result]).read_text("utf-8")
    assert (tmp_path / "new" / "svd.png").read_bytes().startswith(b"\x89PNG")
    assert 'src="data:image/png;base64,' in page
    assert "curvewise lesson svd --seed 0 --rank 2" in page
    assert "-&gt; Outcome" in page
    assert "<script" not in page


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("overfiting", {}, "Did you mean 'overfitting'"),
        ("coin", {"toses": 100}, "Did you mean 'tosses'"),
        ("coin", {"tosses": 10**12}, "from 64 to 100000"),
        ("coin", {"tosses": 100.5}, "whole number"),
        ("coin", {"chance": float("nan")}, "from 0.01 to 0.99"),
    ],
)
def test_bad_requests_are_refused(name, settings, message):
    with pytest.raises(cw.InputError, match=message):
        lessons.run(name, **settings)


def test_the_docs_name_every_lesson_and_only_calls_that_exist():
    docs = Path(__file__).parents[2] / "docs"
    rows = re.findall(
        r"^\| `(\S+)` \|.*\| (.*) \|$", (docs / "lessons.md").read_text("utf-8"), re.M
    )
    listed = {name: {"seed", *re.findall(r"\w+", settings)} for name, settings in rows}
    assert listed == {lesson.name: set(lesson.settings) for lesson in lessons.catalogue()}
    owners = {"cw": cw, "fit": cw.fit([0, 1, 2], [0, 1, 3], "poly:1"), "normal": cw.Normal}
    owners |= {"probability": cw.probability, "subspaces": cw.subspaces}
    calls = re.findall(rf"\b({'|'.join(owners)})\.(\w+)", (docs / "course.md").read_text("utf-8"))
    assert len(calls) > 54
    assert [name for owner, name in calls if name not in dir(owners[owner])] == []
