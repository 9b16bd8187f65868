"""Walk the instances of a depsgraph, and describe each set of duplicates once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import bpy
from bpy.types import Object

from ..jobs import PAUSE, Job
from .duplicates import scan_duplicates

Description = TypeVar("Description")


@dataclass
class InstanceListing(Generic[Description]):
    """The rows of `object_instances`, labeled by object and instancer."""

    #: Indexed by row.
    labels: list[int] = field(default_factory=list)
    #: Indexed by label.
    objects: list[Object] = field(default_factory=list)
    instancers: dict[int, Object] = field(default_factory=dict)
    description_indices: list[int] = field(default_factory=list)
    #: The first is for the objects that show only their particles.
    descriptions: list[Description | None] = field(default_factory=lambda: [None])
    #: The instanced collection, by description index.
    collections: dict[int, bpy.types.Collection] = field(default_factory=dict)


def scan_listing(
    depsgraph: bpy.types.Depsgraph, describe_instance: Callable[..., Description | None]
) -> Job[InstanceListing[Description]]:
    """Call `describe_instance(evaluated[, instance])` once for each set of duplicates.

    The keys here and in `scan_duplicates` must cover all that `describe_instance` reads.
    """
    representatives = yield from scan_duplicates(depsgraph.view_layer)
    listing = InstanceListing[Description]()
    labels, descriptions = listing.labels, listing.descriptions
    sources: list[Object] = []
    labels_by_key: dict[tuple[object, ...], int] = {}
    indices_by_key: dict[tuple[object, ...], int] = {}
    indices_by_label: dict[int, int] = {}
    for instance in depsgraph.object_instances:
        if not instance.is_instance:
            labels.append(label := len(sources))
            sources.append(instance.object)
            if not instance.show_self:
                indices_by_label[label] = 0
            continue
        data, source, parent = key = instance.object.data, instance.instance_object, instance.parent
        if (label := labels_by_key.setdefault(key, len(sources))) == len(sources):
            sources.append(source)
            instancer = listing.instancers[label] = parent.original
            collection = get_instanced_collection(instancer)
            shared_key = data, source, representatives.get(instancer, instancer), collection, source == parent
            if (index := indices_by_key.get(shared_key)) is None:
                index = indices_by_key[shared_key] = len(descriptions)
                # An instance's object is valid only within its iteration.
                descriptions.append(describe_instance(instance.object, instance))
                if collection:
                    listing.collections[index] = collection
            indices_by_label[label] = index
        labels.append(label)
    yield PAUSE
    listing.objects = [source.original for source in sources]
    for label, (source, obj) in enumerate(zip(sources, listing.objects, strict=True)):
        if (index := indices_by_label.get(label)) is None and (
            index := indices_by_key.get(own_key := (source.data, representatives.get(obj, obj)))
        ) is None:
            yield PAUSE
            index = indices_by_key[own_key] = len(descriptions)
            descriptions.append(describe_instance(source))
        listing.description_indices.append(index)
    yield PAUSE
    return listing


def get_instanced_collection(obj: bpy.types.Object) -> bpy.types.Collection | None:
    return obj.instance_collection if obj.instance_type == "COLLECTION" else None
