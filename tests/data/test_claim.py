"""Two writers that race for one name, and a write that fails."""

import errno
import os

import pytest

from jaxfit import InputError
from jaxfit.data import _writing

WRITERS = [
    lambda folder, content: _writing.write_file(folder / "a", content, False),
    lambda folder, content: _writing.write_folder(folder, {"a": content, "b": content}, False),
]


@pytest.mark.parametrize("write", WRITERS)
def test_of_two_that_both_pass_the_check_one_is_refused(tmp_path, monkeypatch, write):
    real = _writing._check_targets

    def overtaken(*arguments):
        real(*arguments)
        monkeypatch.undo()
        write(tmp_path, b"first")

    monkeypatch.setattr(_writing, "_check_targets", overtaken)
    with pytest.raises(InputError, match="Another program"):
        write(tmp_path, b"second")
    assert {path.read_bytes() for path in tmp_path.glob("[!.]*")} == {b"first"}


@pytest.mark.parametrize("write", WRITERS)
def test_a_write_that_fails_gives_its_claim_back(tmp_path, write):
    with pytest.raises(TypeError):
        write(tmp_path, "not bytes")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("step", ["tempfile.mkdtemp", "os.fsync", "pathlib.Path.replace"])
def test_a_full_disk_names_the_file_that_was_asked_for(tmp_path, monkeypatch, write, step):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(step, fail)
    with pytest.raises(OSError, match="No space") as caught:
        write(tmp_path, b"content")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(tmp_path / "a"))
    assert not list(tmp_path.iterdir())
