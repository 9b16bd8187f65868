import json
import re
from dataclasses import fields, is_dataclass

import pytest

from cubelight.addon.errors import CubelightError
from cubelight.addon.level import description
from cubelight.addon.level.description import Level, read_level
from support.checkout import ROOT
from support.sample_level import copy_sample_export


def test_every_key_is_in_the_manual():
    """Field names are the format: renaming one must fail here."""
    code_spans = re.findall(r"`([^`]+)`", (ROOT / "docs/level-format.md").read_text(encoding="utf-8"))
    keys = {member.name for cls in vars(description).values() if is_dataclass(cls) for member in fields(cls)}
    assert keys - set(code_spans) == set()


def test_description_survives_json_and_ignores_unknown_keys(tmp_path):
    level = copy_sample_export(tmp_path)
    values = json.loads((tmp_path / "level.json").read_text())
    assert json.loads(json.dumps(level.to_json())) == values
    assert Level.from_json(values | {"added_later": 1}) == level


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schema": 2}, "schema is 2"),
        ({"bounds": {"minimum": [0, 0, 0]}}, "level.bounds has no key 'maximum'"),
        ({"bounds": {"minimum": [0, 0], "maximum": [1, 1, 1]}}, "level.bounds.minimum must be"),
        ({"nodes": [{"name": "A", "kind": "SOUND"}]}, r"level.nodes\[0\].kind must be"),
        ({"name": None}, "level.name must be str"),
    ],
)
def test_invalid_description_is_refused_with_its_key(tmp_path, change, message):
    values = copy_sample_export(tmp_path).to_json() | change
    (tmp_path / "level.json").write_text(json.dumps(values))
    with pytest.raises(CubelightError, match=message):
        read_level(tmp_path)
