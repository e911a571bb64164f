import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from curvewise.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def curvewise(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds the example files."""
    shutil.copytree(Path(__file__).parents[2] / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CURVEWISE_TRACEBACK", "1")
    return lambda line: Run(main(shlex.split(line)), *capsys.readouterr())
