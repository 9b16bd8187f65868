"""The names that the manual documents or that files store. Names may be added, but none may change."""

import runpy

import pytest

from support.checkout import ROOT

TOOL = runpy.run_path(str(ROOT / "tools" / "public_names.py"))


def collect_facts(names, path=()):
    """Return the path of each name and of each fact in the tree `names`."""
    if isinstance(names, str):
        return {(*path, fact) for fact in names.split()}
    return {
        fact
        for name, value in names.items()
        for fact in ((*path, name), *collect_facts(value, (*path, name)))
    }


@pytest.fixture(scope="module")
def current_facts():
    return collect_facts(TOOL["collect_names"]())


def test_every_pinned_name_exists(current_facts):
    assert sorted(collect_facts(TOOL["read_pinned_names"]()) - current_facts) == []


def test_every_public_name_is_pinned(current_facts):
    assert sorted(current_facts - collect_facts(TOOL["read_pinned_names"]())) == [], "run `tools/run.py api`"


def test_merge_names_keeps_names_that_the_code_lost():
    pinned = {"old": {}, "kept": {"mode": "a b", "size": "INT"}}
    merged = TOOL["merge_names"](pinned, {"kept": {"mode": "b c"}, "new": {}})
    assert merged == {"old": {}, "kept": {"mode": "a b c", "size": "INT"}, "new": {}}


@pytest.mark.parametrize(
    ("function", "is_compatible"),
    [
        (lambda scene, size=1, extra=0, *, out=None, more=0: None, True),
        (lambda scene, extra=0, size=1, *, out=None: None, False),
        (lambda scene, size, *, out=None: None, False),
        (lambda scene, size=1, *, path=None: None, False),
        (lambda scene, size=1, *, out=None, extra: None, False),
    ],
)
def test_describe_signature_loses_a_fact_only_if_a_call_breaks(function, is_compatible):
    pinned = TOOL["describe_signature"](lambda scene, size=1, *, out=None: None)
    assert (set(pinned.split()) <= set(TOOL["describe_signature"](function).split())) == is_compatible
