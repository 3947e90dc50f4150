"""A save replaces an ordinary, writable file whole, and touches nothing else."""

import errno
import os
import stat
import sys

import pytest

from autodiff import write_atomically

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows locks open files")
on_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs FIFOs, links and modes")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    return path


def assert_untouched(path):
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_a_read_only_file_is_refused(old):
    old.chmod(0o444)
    with pytest.raises(PermissionError, match=r"read-only.*model\.npz"):
        write_atomically(old, b"new")
    assert_untouched(old)


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(IsADirectoryError, match="is a folder"):
        write_atomically(tmp_path, b"new")


@on_posix
@pytest.mark.parametrize("name", ["pipe", "link"])
def test_a_fifo_is_refused(name, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    with pytest.raises(OSError, match=f"{name} is a pipe"):
        write_atomically(tmp_path / name, b"new")
    assert (tmp_path / name).is_fifo()


@on_posix
def test_a_link_is_followed_and_the_mode_kept(old):
    link = old.with_name("latest.npz")
    link.symlink_to(old)
    old.chmod(0o640)
    write_atomically(link, b"new")
    assert link.is_symlink() and old.read_bytes() == b"new"
    assert stat.S_IMODE(old.stat().st_mode) == 0o640


@on_posix
def test_a_loop_of_links_is_refused(tmp_path):
    loop = tmp_path / "loop"
    loop.symlink_to(loop)
    with pytest.raises(OSError, match="loop'"):
        write_atomically(loop, b"new")
    assert loop.is_symlink()


@pytest.mark.parametrize(
    ("call", "code", "kind"),
    [("fsync", errno.ENOSPC, OSError), ("replace", errno.EACCES, PermissionError)],
)
def test_a_failure_names_the_users_file(call, code, kind, old, monkeypatch):
    def fail(draft, *_):
        raise OSError(code, os.strerror(code), draft)

    monkeypatch.setattr(os, call, fail)
    with pytest.raises(kind) as caught:
        write_atomically(old, b"new")
    assert (caught.value.errno, caught.value.filename) == (code, str(old))
    assert ".part" not in str(caught.value)
    assert_untouched(old)


@on_windows
def test_a_file_that_is_open_elsewhere_must_be_closed(old):
    with old.open("rb"), pytest.raises(PermissionError, match=r"close it.*model\.npz"):
        write_atomically(old, b"new")
    assert_untouched(old)
