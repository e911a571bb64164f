import errno
import os
import signal
import subprocess
import sys

import pytest

from curvewise.errors import InputError
from curvewise.present.writing import write_text


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("old")
    return path


def test_a_kill_while_writing_leaves_the_old_file(path):
    script = (
        "import os, signal, sys\n"
        "from curvewise.present.writing import replacing\n"
        "with replacing(sys.argv[1]) as file:\n"
        "    file.write(bytes(100_000))\n"
        "    os.kill(os.getpid(), signal.SIGKILL)\n"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_text() == "old"


def test_a_full_disk_leaves_the_old_file_and_no_other(path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(InputError, match="No space left"):
        write_text(path, "new")
    assert [(each, each.read_text()) for each in path.parent.iterdir()] == [(path, "old")]


def test_links_and_permissions_stay(path):
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    write_text(link, "new µ")
    assert link.is_symlink()
    assert (path.read_text("utf-8"), path.stat().st_mode & 0o777) == ("new µ", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_text(pipe, "new")
    assert os.read(reader, 10) == b"new"
    os.close(reader)


def test_a_file_that_is_open_for_appending_keeps_what_it_had(path):
    with path.open("a") as log:
        write_text(f"/dev/fd/{log.fileno()}", " and new")
    assert path.read_text() == "old and new"


def test_a_protected_file_is_not_replaced(path):
    path.chmod(0o444)
    if os.access(path, os.W_OK):
        pytest.skip("this user may write to any file")
    with pytest.raises(InputError, match="Permission denied"):
        write_text(path, "new")
    assert path.read_text() == "old"


def test_a_place_that_cannot_be_written_is_named(path):
    for wrong in (path.parent, path.parent / "missing" / "file", path / "file"):
        with pytest.raises(InputError, match="Cannot write"):
            write_text(wrong, "new")
