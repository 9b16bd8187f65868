"""Exporting into a directory that already has files."""

import json

import pytest

from cubelight.addon.core.transaction import FileTransaction
from cubelight.addon.errors import CubelightError
from cubelight.addon.level.engines import EngineWriter
from cubelight.addon.level.output import MANIFEST_FILE, OutputDirectory

WRITER = EngineWriter(lambda *_: [], "index.html", ("*.import",), ("project.godot",))


def export_files(directory, texts, inputs=(), writer=WRITER):
    output = OutputDirectory(directory, writer, inputs)
    with FileTransaction() as transaction:
        staging_directory = transaction.stage_directory(directory)
        for name, text in texts.items():
            (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (staging_directory / name).write_text(text)
        return output.finish_staging(staging_directory, transaction)[1]


def read_files(directory):
    files = (file for file in directory.rglob("*") if file.is_file() and file.name != MANIFEST_FILE)
    return {file.relative_to(directory).as_posix(): file.read_text() for file in files}


def test_export_replaces_and_deletes_only_its_own_unmodified_files(tmp_path):
    names = [
        "index.html",
        "a/old.exr",
        "a/edited.exr",
        "a/input.exr",
        "b.import",
        "project.godot",
        "level.json",
    ]
    export_files(tmp_path, dict.fromkeys(names, "first"))
    for name in ("index.html", "a/edited.exr", "b.import", "project.godot", "notes.txt", "index.html.1.bak"):
        (tmp_path / name).write_text("user")
    second_names = ["index.html", "b.import", "project.godot", "level.json"]
    warnings = export_files(tmp_path, dict.fromkeys(second_names, "second"), [tmp_path / "a/input.exr"])
    assert read_files(tmp_path) == {
        **dict.fromkeys(("index.html", "b.import", "level.json"), "second"),
        **dict.fromkeys(
            ("a/edited.exr", "project.godot", "notes.txt", "index.html.1.bak", "index.html.2.bak"), "user"
        ),
        "a/input.exr": "first",
    }
    assert [warning.split()[-1] for warning in warnings] == ["index.html.2.bak", "a/input.exr"]


def test_switching_the_engine_and_back_removes_its_files_and_keeps_edits(tmp_path):
    texts = dict.fromkeys(("index.html", "a/b/c.import"), "first")
    export_files(tmp_path, texts)
    for name in texts:
        (tmp_path / name).write_text("edited")
    export_files(tmp_path, {"other.txt": "second"}, writer=EngineWriter(WRITER.write, "other.txt"))
    assert {path.name for path in tmp_path.iterdir()} == {"index.html", "other.txt", MANIFEST_FILE}
    export_files(tmp_path, texts)
    assert read_files(tmp_path) == texts | {"index.html.1.bak": "edited"}


@pytest.mark.parametrize(
    ("name", "message"), [("index.html", "no export wrote: index.html"), ("level.glb", "is an input")]
)
def test_export_over_a_foreign_file_or_an_input_changes_nothing(tmp_path, name, message):
    export_files(tmp_path, {"level.glb": "first"})
    (tmp_path / "index.html").write_text("user")
    with pytest.raises(CubelightError, match=message):
        export_files(tmp_path, {name: "second", "new.txt": "second"}, [tmp_path / "level.glb"])
    assert read_files(tmp_path) == {"level.glb": "first", "index.html": "user"}


def test_manifest_cannot_delete_a_file_outside_the_directory(tmp_path):
    export_files(directory := tmp_path / "level", {"a.txt": "same"})
    (tmp_path / "a.txt").write_text("same")
    (directory / MANIFEST_FILE).write_text(
        (directory / MANIFEST_FILE).read_text().replace("a.txt", "../a.txt")
    )
    export_files(directory, {})
    assert (tmp_path / "a.txt").exists()


@pytest.mark.parametrize(
    "text", ["", "[]", json.dumps({"schema": 1, "files": []}), json.dumps({"schema": 2})]
)
def test_damaged_manifest_is_refused(tmp_path, text):
    (tmp_path / MANIFEST_FILE).write_text(text)
    with pytest.raises(CubelightError, match="damaged"):
        export_files(tmp_path, {})
