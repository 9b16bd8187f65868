"""A pytest plugin that applies the markers `gui` and `render`, so that no test has to declare them.

Markers come from the functions that a test and its fixtures refer to. That misses a render started through an
operator or a command, so under `-m "not render"` such a test is skipped when its render starts.
"""

import inspect
import os
import re
import sys
from functools import cache
from itertools import filterfalse
from pathlib import Path
from types import SimpleNamespace

import bpy
import pytest

from cubelight.addon.jobs import BlenderTask

from .browser import run_script
from .checkout import run_without_addon
from .files import start_cubelight
from .godot import import_project
from .scenes import render_image
from .window import run_gui_test

_RENDER_ENTRY_POINTS = {
    BlenderTask,
    render_image,
    run_without_addon,
    start_cubelight,
    run_script,
    import_project,
}
_SKIP_REASON = "renders or starts a process, which the fast tier excludes"
_SLOW_PROGRAMS = re.compile(r"python|blender|cubelight|chrom|xvfb", re.IGNORECASE)
#: The paths of the tests that start Blender, which an executable does in another way than a wheel.
_EXECUTABLE_TESTS = re.compile(r"/(cli|batch|demo)/|test_(install|process|background)\.py")
_RENDER_OPERATORS = {"render": ("render", "opengl"), "object": ("bake",)}


def register_tiers(config):
    config.pluginmanager.register(_StaticMarkers())
    if re.search(r"\bnot render\b", config.option.markexpr):
        config.pluginmanager.register(_RenderGuard())
    if is_selected := _SUBSETS.get(os.environ.get("CUBELIGHT_TEST_SUBSET")):
        config.pluginmanager.register(_SubsetFilter(is_selected))


def _needs_executable(item):
    return item.get_closest_marker("gui") or _EXECUTABLE_TESTS.search(item.nodeid.split("::")[0])


#: For the builds that run beside the newest wheel, which has the whole suite.
_SUBSETS = {"executable": _needs_executable, "no-eevee": lambda item: "eevee" not in item.name}


class _SubsetFilter:
    def __init__(self, is_selected):
        self._is_selected = is_selected

    def pytest_collection_modifyitems(self, config, items):
        config.hook.pytest_deselected(items=list(filterfalse(self._is_selected, items)))
        items[:] = filter(self._is_selected, items)


class _StaticMarkers:
    def pytest_itemcollected(self, item):
        fixtures = [definitions[-1].func for definitions in item._fixtureinfo.name2fixturedefs.values()]
        reachable = set().union(*map(_find_reachable, (item.function, *fixtures)))
        if run_gui_test in reachable:
            item.add_marker("gui")
        if reachable & _RENDER_ENTRY_POINTS:
            item.add_marker("render")


@cache
def _find_reachable(root):
    visited, pending = set(), [root]
    while pending:
        if (current := pending.pop()) not in visited:
            visited.add(current)
            pending += _find_references(current)
    return visited


@cache
def _find_references(target):
    """Return the functions and classes of this project that a function or class names."""
    if inspect.isclass(target):
        candidates = list(vars(target).values())
    elif inspect.isfunction(function := inspect.unwrap(target)):
        names = set(_iterate_names(function.__code__))
        candidates = [function.__globals__.get(name) for name in names]
        modules = [module for module in candidates if inspect.ismodule(module)]
        candidates += [vars(module).get(name) for module in modules for name in names]
    else:
        return []
    return [
        candidate
        for candidate in candidates
        if inspect.isfunction(candidate) or inspect.isclass(candidate)
        if str(candidate.__module__).startswith(("cubelight", "support", "tests"))
    ]


def _iterate_names(code):
    yield from code.co_names
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _iterate_names(constant)


class _RenderGuard:
    def __init__(self):
        self._has_skipped = False
        sys.addaudithook(self._check_audit_event)
        for group, names in _RENDER_OPERATORS.items():
            setattr(
                bpy.ops, group, _OperatorGroup(getattr(bpy.ops, group), dict.fromkeys(names, self._skip_test))
            )

    def _check_audit_event(self, event, arguments):
        if event == "subprocess.Popen" and _SLOW_PROGRAMS.search(Path(arguments[0] or "python").name):
            self._skip_test()

    def _skip_test(self, *_, **__):
        self._has_skipped = True
        pytest.skip(_SKIP_REASON)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        # An operator converts the exception to a RuntimeError, which a shared fixture raises again.
        if self._has_skipped or (call.excinfo and _SKIP_REASON in str(call.excinfo.value)):
            report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1], _SKIP_REASON)
        self._has_skipped = False
        return report


class _OperatorGroup(SimpleNamespace):
    def __init__(self, group, overrides):
        super().__init__(_group=group, **overrides)

    def __getattr__(self, name):
        return getattr(self._group, name)
