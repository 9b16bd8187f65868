import numpy as np

from cubelight.addon.scene.instance_table import InstanceTable


def create_table(create_groups=lambda _: list("abcde")):
    """Five groups, whose rows are [0, 1], [2], [3, 4, 5], [6] and [7]."""
    matrices = np.arange(8)[:, None, None] * np.ones((4, 4))
    return InstanceTable(
        ["x1", "y1", "x2"], np.array([1, 2, 1, 0, 2]), np.array([2, 1, 3, 1, 1]), matrices, create_groups
    )


def list_parts(mask=None):
    parts = create_table().partition_groups(lambda template: template[0], mask)
    return [(template, indices.tolist(), rows.tolist()) for template, indices, rows in parts]


def test_partition_orders_parts_and_groups_by_first_occurrence():
    assert list_parts() == [("y1", [0, 2], [0, 1, 3, 4, 5]), ("x2", [1, 3, 4], [2, 6, 7])]
    assert list_parts(np.array([0, 0, 1, 1, 1], bool)) == [("y1", [2], [3, 4, 5]), ("x1", [3, 4], [6, 7])]
    assert list_parts(np.zeros(5, bool)) == []


def test_select_groups_creates_the_groups_on_first_use_and_shares_them():
    created_groups = []

    def create_groups(table):
        created_groups.extend(object() for _ in table.counts)
        return created_groups

    table = create_table(create_groups)
    selection = table.select_groups(np.array([4, 0]))
    assert [rows.tolist() for rows in selection.split_rows(selection.matrices[:, 0, 0])] == [[7], [0, 1]]
    assert selection.read_column(lambda template: template[1], int).tolist() == [2, 1]
    assert not created_groups
    assert selection.groups == [table.groups[4], table.groups[0]]
    assert len(created_groups) == 5
