"""Instance groups as columns. A Python object per group costs more than the arithmetic on all of them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Indices, Mask, sort_indices

Group = TypeVar("Group")


@dataclass(frozen=True)
class InstanceTable(Generic[Group]):
    """A row is an instance. The rows of each group are consecutive."""

    #: Groups that hold the fields which duplicates share. Their objects and matrices are not those of all.
    templates: list[Group]
    #: (groups,) indices into `templates`.
    template_indices: Indices
    #: (groups,) instance counts, of at least 1.
    counts: Indices
    #: (instances, 4, 4)
    matrices: Floats
    create_groups: Callable[["InstanceTable[Group]"], list[Group]]

    @cached_property
    def groups(self) -> list[Group]:
        return self.create_groups(self)

    @cached_property
    def starts(self) -> Indices:
        """(groups,): the first row of each group."""
        return self.counts.cumsum() - self.counts

    def read_column(self, read_value: Callable[[Group], object], dtype: type) -> NDArray[Any]:
        """Return the (groups,) values of `read_value`, which is called once per template."""
        return np.array(list(map(read_value, self.templates)), dtype)[self.template_indices]

    def get_rows(self, group_indices: Indices) -> Indices:
        """Return the rows of the groups at `group_indices`, in that order."""
        counts = self.counts[group_indices]
        offsets = (self.starts[group_indices] + counts - counts.cumsum()).repeat(counts)
        return offsets + np.arange(len(offsets))

    def partition_groups(
        self, read_key: Callable[[Group], Hashable], mask: Mask | None = None
    ) -> list[tuple[Group, Indices, Indices]]:
        """Partition the groups in `mask` by the key of their templates, in the order of first occurrence.

        Return the first template, the group indices and the rows of each part.
        """
        labels_by_key: dict[Hashable, int] = {}
        labels = self.read_column(
            lambda group: labels_by_key.setdefault(read_key(group), len(labels_by_key)), int
        )
        indices = np.arange(len(labels)) if mask is None else np.flatnonzero(mask)
        indices = indices[sort_indices(labels[indices])]
        rows, starts = self.get_rows(indices), np.flatnonzero(np.diff(labels[indices], prepend=-1))
        bounds = [*starts.tolist(), len(indices)]
        row_bounds = np.append(0, self.counts[indices].cumsum())[bounds].tolist()
        template_indices = self.template_indices[indices[starts]].tolist()
        return [
            (
                self.templates[template_indices[part]],
                indices[bounds[part] : bounds[part + 1]],
                rows[row_bounds[part] : row_bounds[part + 1]],
            )
            for part in indices[starts].argsort().tolist()
        ]

    def select_groups(self, group_indices: Indices) -> "InstanceTable[Group]":
        return InstanceTable(
            self.templates,
            self.template_indices[group_indices],
            self.counts[group_indices],
            self.matrices[self.get_rows(group_indices)],
            lambda _: [self.groups[index] for index in group_indices.tolist()],
        )

    def split_rows(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Return a view of each group's rows of `values`."""
        bounds = zip(self.starts.tolist(), self.counts.cumsum().tolist(), strict=True)
        return [values[start:stop] for start, stop in bounds]
