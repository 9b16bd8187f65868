"""Values that are computed in time slices."""

import time

import bpy
import pytest

from cubelight.addon.blender import debounce
from cubelight.addon.jobs import PAUSE
from cubelight.addon.scene.file_io import load_empty_scene


@pytest.fixture
def source(scene):
    """A value that reads `inputs` and then takes two more slices. `reads` lists what each run has read."""
    inputs, reads = [1], []

    def compute_value():
        reads.append(value := inputs[0])
        for _ in range(2):
            time.sleep(0.02)
            yield PAUSE
        return value

    return debounce.DebouncedValue(compute_value), inputs, reads


def finish_value(value):
    while value.run_time_slice() is not None:
        pass
    return value.get_value()


def test_edit_between_slices_restarts_the_job(source):
    value, inputs, reads = source
    assert value.run_time_slice() == 0
    inputs[0] = 2
    value.invalidate()
    assert (finish_value(value), reads) == (2, [1, 2])


def test_dependent_values_share_one_computation(source):
    value, _, reads = source
    first, second = (debounce.DebouncedValue(value.wait_for_value) for _ in range(2))
    assert first.run_time_slice() == 0
    assert (finish_value(second), finish_value(first), reads) == (1, 1, [1])


def test_suspended_job_is_closed_before_a_file_is_loaded(scene):
    scene_names = []

    def compute_value():
        try:
            time.sleep(0.02)
            yield PAUSE
        finally:
            scene_names.append(bpy.context.scene.name)

    scene.name, value = "Before", debounce.DebouncedValue(compute_value)
    assert value.run_time_slice() == 0
    load_empty_scene()
    assert scene_names == ["Before"]
    finish_value(value)
