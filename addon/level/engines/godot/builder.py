"""The state that all parts of the Godot writer share: the scene, its files, and what Godot cannot show."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from ....core.arrays import Floats
from ....core.formatting import format_name_groups
from ...description import Level
from .import_options import SKIPPED, Importer
from .model import Model, to_matrix
from .text_format import Expression, Properties, TextScene, format_ini, pack_transform

#: The directory of the files that only Godot uses.
ASSET_DIRECTORY = "godot"
_RUNTIME_DIRECTORY = Path(__file__).with_name("runtime")
_IMAGE_SUFFIXES = (".exr", ".png", ".jpg")


class SceneBuilder:
    def __init__(self, level: Level, directory: Path) -> None:
        self.level, self.directory = level, directory
        self.model = Model(directory / level.model_file)
        self.scene = TextScene("Level")
        self._names_by_limitation: dict[str, dict[str, None]] = defaultdict(dict)
        self._runtime_files: set[str] = set()
        self._imported_files: set[str] = set()

    @property
    def level_diameter(self) -> float:
        return max(
            float(np.linalg.norm(np.subtract(self.level.bounds.maximum, self.level.bounds.minimum))), 1.0
        )

    def report_limitation(self, limitation: str, name: str) -> None:
        self._names_by_limitation[limitation][name] = None

    def list_limitations(self) -> list[str]:
        return format_name_groups(self._names_by_limitation)

    def prepare_path(self, file: str) -> Path:
        """Return the path of the relative `file`, after creating its directory."""
        path = self.directory / file
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write_text(self, file: str, text: str) -> None:
        self.prepare_path(file).write_text(text, encoding="utf-8", newline="\n")

    def copy_runtime_files(self, *names: str) -> str:
        """Copy shaders or scripts into the export, and return the relative path of the first."""
        for name in set(names) - self._runtime_files:
            self.write_text(
                f"{ASSET_DIRECTORY}/{name}", (_RUNTIME_DIRECTORY / name).read_text(encoding="utf-8")
            )
        self._runtime_files.update(names)
        return f"{ASSET_DIRECTORY}/{names[0]}"

    def import_file(self, file: str, importer: Importer) -> Expression:
        """Write the `.import` file of the relative `file`, and return a reference to its resource."""
        if file not in self._imported_files:
            self._imported_files.add(file)
            remap: Properties = {"importer": importer.name, "type": importer.resource_type}
            self.write_text(f"{file}.import", format_ini({"remap": remap, "params": importer.options}))
        return self.scene.add_external_resource(importer.resource_type, file)

    def skip_unused_files(self) -> None:
        """Mark files one by one: a `.gdignore` would also hide the user's files in the same directory."""
        for path in sorted(self.directory.rglob("*")):
            file = path.relative_to(self.directory).as_posix()
            if path.suffix in _IMAGE_SUFFIXES and file not in self._imported_files:
                self.write_text(f"{file}.import", format_ini({"remap": SKIPPED}))

    def attach_node(
        self, parent_index: int | None, name: str, type_name: str, matrix: Floats, properties: Properties
    ) -> str:
        """Add a node at the world `matrix` (4, 4) that follows a node of the model, and return its path."""
        if parent_index is None:
            return self.scene.add_node(
                ".", name, type_name, {"transform": pack_transform(matrix)} | properties
            )
        local_matrix = np.linalg.pinv(to_matrix(self.level.nodes[parent_index].matrix)) @ matrix
        return self.scene.add_node(
            self.model.paths[parent_index],
            self.model.create_unique_name(name),
            type_name,
            {"transform": pack_transform(local_matrix.round(9))} | properties,
        )
