"""The handler dispatcher."""

from contextlib import ExitStack

import bpy

from cubelight.addon.blender.handlers import Phase, subscribe_callback, suspend_handlers


def record_phases(scene, phases, failing_phase=None):
    calls = []

    def create_callback(phase):
        def record_call(scene, depsgraph):
            calls.append(phase)
            if phase == failing_phase:
                raise ValueError("callback failed")

        return record_call

    with ExitStack() as stack:
        for phase in phases:
            stack.enter_context(subscribe_callback("frame_change_post", create_callback(phase), phase))
        scene.frame_set(scene.frame_current + 1)
    return calls


def test_add_on_installs_one_handler_per_event_and_at_most_ten():
    events = [getattr(bpy.app.handlers, name) for name in dir(bpy.app.handlers)]
    counts = [
        sum(handler.__module__.startswith("cubelight") for handler in handlers)
        for handlers in events
        if isinstance(handlers, list)
    ]
    assert max(counts) == 1
    assert sum(counts) <= 10


def test_dispatcher_calls_phases_in_order_regardless_of_subscription_order(scene):
    assert record_phases(scene, reversed(Phase)) == list(Phase)


def test_dispatcher_continues_after_a_callback_raises(scene, capfd):
    assert record_phases(scene, Phase, failing_phase=Phase.REPAIR_OBJECTS) == list(Phase)
    assert "callback failed" in capfd.readouterr().err


def test_suspend_handlers_skips_only_the_editing_phases(scene):
    with suspend_handlers():
        assert record_phases(scene, Phase) == [Phase.MIGRATE, Phase.TRACK, Phase.OBSERVE]
