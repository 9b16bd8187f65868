"""Edit many node trees in linear time.

After each link or node edit, Blender scans every node tree of the file, so editing them all is quadratic.
It skips that scan while a node tree's `update` callback runs. The edits therefore run in the callback of a
temporary tree, and one update of the whole file follows.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeVar

import bpy

T = TypeVar("T")

#: Fewer edits are cheaper than setting up a batch.
MIN_BATCH_SIZE = 32


def edit_node_trees(owners: Sequence[T], edit: Callable[[T], object]) -> None:
    """Call `edit` on each of `owners`: materials, or the objects that use them.

    Within `edit`, a new group node has no sockets yet, and `NodeSocket.is_linked` can be stale.
    Pass only owners that need an edit: after a batch, even an empty one, Blender rebuilds each depsgraph.
    """

    def edit_owners() -> None:
        for owner in owners:
            edit(owner)

    if len(owners) < MIN_BATCH_SIZE:
        edit_owners()
    else:
        run_in_batch(edit_owners)


def run_in_batch(edit: Callable[[], T]) -> T:
    """Return `edit()`, with one update for all its edits. It has the limits of `edit_node_trees`."""
    pending: list[Callable[[], T]] = []
    results: list[T] = []
    errors: list[BaseException] = []

    class CUBELIGHT_NT_batch(bpy.types.NodeTree):
        bl_label, bl_icon = "Cubelight Batch", "NONE"

        def update(self) -> None:
            try:
                if pending:
                    results.append(pending.pop()())
            except BaseException as error:  # Blender would print it and continue.
                errors.append(error)

    with ExitStack() as cleanup:
        bpy.utils.register_class(CUBELIGHT_NT_batch)
        cleanup.callback(bpy.utils.unregister_class, CUBELIGHT_NT_batch)
        tree = bpy.data.node_groups.new("Cubelight Batch", CUBELIGHT_NT_batch.__name__)
        cleanup.callback(bpy.data.node_groups.remove, tree)
        pending.append(edit)
        tree.nodes.new("NodeFrame")
        _update_all_trees()
    if errors:
        raise errors[0]
    return edit() if pending else results[0]  # Blender skips the callback if it is already within an update.


def _update_all_trees() -> None:
    """Python has no call for this, but reloading any image does it."""
    image = bpy.data.images.new("Cubelight Batch", 1, 1)
    image.reload()
    bpy.data.images.remove(image)
