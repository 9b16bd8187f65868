import re

from support.checkout import ROOT


def test_only_the_compat_module_reads_the_blender_version():
    sources = [
        path for name in ("addon", "operators", "panels", "shaders") for path in (ROOT / name).rglob("*.py")
    ]
    readers = [path for path in sources if re.search(r"\bapp\.version", path.read_text(encoding="utf-8"))]
    assert readers == [ROOT / "addon" / "blender" / "compat.py"]
