import pytest

from curvewise import lessons
from curvewise.cli import main


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_with_no_name_it_lists_them(capsys):
    assert main(["lesson"]) == 0
    listed = capsys.readouterr().out
    assert all(lesson.name in listed for lesson in lessons.catalogue())


def test_one_lesson_with_settings(tmp_path, capsys):
    assert main(["lesson", "svd", "--rank", "2", "--ratio=0.25", "--seed", "3"]) == 0
    printed = capsys.readouterr().out
    assert "seed 3, rank 2, ratio 0.25" in printed
    assert "0.0625" in printed
    assert (tmp_path / "svd.png").is_file()


def test_all_writes_a_page(tmp_path, monkeypatch):
    monkeypatch.setattr(lessons, "catalogue", lambda: [lessons.find("svd")])
    assert main(["lesson", "--all", "--out", "a/b"]) == 0
    assert {path.name for path in (tmp_path / "a/b").iterdir()} == {"svd.png", "index.html"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("svd --points 3", "takes --rank --ratio"),
        ("svd --rank 99", "from 1 to 10"),
        ("svd --all", "Drop one"),
        ("--out here", "Name a lesson"),
        ("nothing", "no lesson"),
    ],
)
def test_bad_requests_get_one_line(capsys, words, message):
    assert main(["lesson", *words.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
