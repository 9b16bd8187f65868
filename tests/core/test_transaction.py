import os
import signal
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubelight.addon.core.files import MAX_STEM_BYTES, sanitize_filename, stage_directory, write_atomically
from cubelight.addon.core.signals import handle_signals
from cubelight.addon.core.transaction import FileTransaction
from cubelight.addon.errors import CubelightError

PREVIOUS_TREE = {"a": None, "a/atlas": "previous", "a/stale": "previous"}
COMMITTED_TREE = {"a": None, "a/atlas": "new", "b": None, "b/c": None, "b/c/index": "new"}


def read_tree(root):
    return {
        path.relative_to(root).as_posix(): path.read_text() if path.is_file() else None
        for path in root.rglob("*")
    }


@pytest.fixture
def root(tmp_path):
    (tmp_path / "a").mkdir()
    for name in ("atlas", "stale"):
        (tmp_path / "a" / name).write_text("previous")
    return tmp_path


def commit_outputs(root, before_commit):
    with FileTransaction() as transaction:
        with write_atomically(root / "a" / "atlas", transaction) as file:
            file.write_text("new")
        transaction.stage_file(root / "b" / "c" / "index").write_text("new")
        transaction.delete_file(root / "a" / "stale")
        assert (root / "a" / "atlas").read_text() == "previous"
        before_commit(transaction)


def raise_keyboard_interrupt(*_):
    raise KeyboardInterrupt


def test_commit_writes_and_deletes_across_directories(root):
    commit_outputs(root, lambda transaction: None)
    assert read_tree(root) == COMMITTED_TREE


def test_exception_before_commit_discards_staged_files(root):
    with pytest.raises(KeyboardInterrupt):
        commit_outputs(root, raise_keyboard_interrupt)
    assert read_tree(root) == PREVIOUS_TREE


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_irreplaceable_target_rolls_back_other_files(root, monkeypatch, has_hard_links):
    def reject_link(*_, **__):
        raise PermissionError

    if not has_hard_links:
        monkeypatch.setattr(os, "link", reject_link)
    (root / "blocked").mkdir()
    with pytest.raises(CubelightError, match="blocked"):
        commit_outputs(root, lambda transaction: transaction.stage_file(root / "blocked").write_text("new"))
    assert read_tree(root) == PREVIOUS_TREE | {"blocked": None}


def test_failing_commit_action_rolls_back_files(root):
    def fail_to_save():
        assert (root / "a" / "atlas").read_text() == "new"
        raise CubelightError("Cannot save")

    with pytest.raises(CubelightError, match="Cannot save"):
        commit_outputs(root, lambda transaction: transaction.add_commit_action(fail_to_save))
    assert read_tree(root) == PREVIOUS_TREE


def test_signal_during_commit_is_delivered_after_it(root):
    def send_signal():
        signal.raise_signal(signal.SIGTERM)

    with handle_signals([signal.SIGTERM], raise_keyboard_interrupt), pytest.raises(KeyboardInterrupt):
        commit_outputs(root, lambda transaction: transaction.add_commit_action(send_signal))
    assert read_tree(root) == COMMITTED_TREE


def test_staging_directory_has_default_permissions(root):
    with stage_directory(root) as staged:
        modes = {stat.S_IMODE(path.stat().st_mode) for path in (staged, staged.parent, root / "a")}
    assert len(modes) == 1


@given(st.text(min_size=1, max_size=8), st.integers(1, 255))
def test_sanitize_filename_limits_length_and_keeps_names_distinct(text, repeat_count):
    first, second = (sanitize_filename(text * repeat_count + suffix) for suffix in "ab")
    assert len(first.encode()) <= MAX_STEM_BYTES
    assert first != second
