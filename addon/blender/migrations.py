"""Read `cubelight_schema`: migrate the data of older releases, and reject the data of newer ones.

The version is stored per datablock, because appending mixes the data of several releases in one file.
"""

import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

import bpy

from ...shaders.graph.roles import SCHEMA
from ..errors import CubelightError
from .handlers import EDIT_CONDITIONS, Phase
from .registration import Registration, register_list_entry
from .shared_groups import update_shared_group

SCHEMA_KEY = "cubelight_schema"
#: The collections of `bpy.data` in which a datablock can have a role.
_COLLECTION_NAMES = (
    "actions",
    "collections",
    "images",
    "lightprobes",
    "materials",
    "meshes",
    "node_groups",
    "objects",
    "scenes",
    "worlds",
)


@dataclass(frozen=True)
class OutdatedData:
    """What one migration must convert. Linked datablocks are excluded: they are read-only."""

    #: The datablocks with a role whose stored schema is lower than the migration's.
    datablocks: list[bpy.types.ID]
    #: The datablocks without a role that reference one of them, such as a material with a fog layer.
    #: After an append these can include current ones, such as the scene that received an old probe.
    users: list[bpy.types.ID]


@dataclass(frozen=True)
class Migration:
    """One conversion of stored data to `schema`. It may run in a handler, so it calls no operator."""

    schema: int
    #: Runs after the shared node groups are updated, in the order of `schema` and then of registration.
    convert: Callable[[OutdatedData], None] | None = None
    #: Entered while the data is still as stored, and exited after every `convert`.
    wrap: Callable[[OutdatedData], AbstractContextManager[None]] | None = None


@dataclass
class _State:
    #: The collection lengths at the last scan. None forces a scan.
    datablock_counts: tuple[int, ...] | None = None
    newer_data_error: str | None = None
    migration_error: str | None = None
    is_migrating: bool = False
    run_count: int = 0


_migrations: list[Migration] = []
_state = _State()


def register_migration(migration: Migration) -> Callable[[], AbstractContextManager[None]]:
    """Return an entry for `Registration(contexts=[...])`."""
    return register_list_entry(_migrations, migration)


def get_file_error() -> str | None:
    """Return why the open file must not be edited, as of the last scan. Safe in `poll` and `draw`."""
    return _state.newer_data_error or _state.migration_error


def is_file_editable() -> bool:
    """Return whether handlers may change data: False during a migration and for an unsupported file."""
    return not (_state.is_migrating or get_file_error())


def require_supported_file() -> None:
    """Migrate newly added data. Raise CubelightError if the open file must not be edited."""
    # Appending leaves a library datablock too. Without one, a loop of calls need not rescan the file.
    if _state.datablock_counts is None or get_file_error() or bpy.data.libraries:
        _migrate_if_counts_changed()
    if error := get_file_error():
        raise CubelightError(error)


def migrate_file(*_: object) -> None:
    """Scan all datablocks and migrate the outdated ones, unless one is from a newer release."""
    if _state.is_migrating:
        return
    versions = {
        datablock: version
        for name in _COLLECTION_NAMES
        for datablock in getattr(bpy.data, name)
        if isinstance(version := datablock.get(SCHEMA_KEY), int) and version != SCHEMA
    }
    newer = next((datablock for datablock, version in versions.items() if version > SCHEMA), None)
    _state.newer_data_error = _format_newer_data_error(newer) if newer else None
    outdated = {datablock: version for datablock, version in versions.items() if not datablock.library}
    if outdated and not get_file_error():
        _state.is_migrating = True
        _state.run_count += 1
        try:
            _run_migrations(outdated)
        except Exception as error:
            # A retry would run the completed migrations twice, so editing stops until the next load.
            traceback.print_exc()
            _state.migration_error = (
                f"Cannot migrate this file to schema {SCHEMA} ({error}). Do not save over the original file"
            )
        finally:
            _state.is_migrating = False
    _state.datablock_counts = _count_datablocks()


def migrate_on_enable() -> None:
    """Migrate the file that is already open. Call it once every migration is registered."""
    try:
        # Blender hides `bpy.data` while it enables an add-on; in the wheel, only from its own modules.
        bpy.path.abspath("//")
    except AttributeError:
        bpy.app.timers.register(_migrate_if_counts_changed, first_interval=0)
    else:
        migrate_file()


def _format_newer_data_error(datablock: bpy.types.ID) -> str:
    origin = f" in {datablock.library.filepath}" if datablock.library else ""
    return (
        f"{datablock.name!r}{origin} was saved by a newer Cubelight (schema {datablock[SCHEMA_KEY]}; "
        f"this release reads up to {SCHEMA}). Update the add-on to work on this file"
    )


def _run_migrations(versions: dict[bpy.types.ID, int]) -> None:
    user_map = bpy.data.user_map(subset=list(versions))
    users = {
        datablock: [user for user in user_map[datablock] if SCHEMA_KEY not in user and not user.library]
        for datablock in versions
    }
    records = [(datablock, version, users[datablock]) for datablock, version in versions.items()]

    def collect_data(schema: int) -> OutdatedData:
        matches = [(datablock, users) for datablock, version, users in records if version < schema]
        return OutdatedData(
            [datablock for datablock, _ in matches if _is_alive(datablock)],
            list(dict.fromkeys(user for _, users in matches for user in users if _is_alive(user))),
        )

    min_version = min(versions.values())
    pending = sorted(
        (entry for entry in _migrations if entry.schema > min_version), key=lambda entry: entry.schema
    )
    with ExitStack() as wrappers:
        for migration in pending:
            if migration.wrap:
                wrappers.enter_context(migration.wrap(collect_data(migration.schema)))
        for datablock, _, _ in records:
            if _is_alive(datablock) and isinstance(datablock, bpy.types.ShaderNodeTree):
                update_shared_group(datablock)
        for migration in pending:
            if migration.convert:
                migration.convert(collect_data(migration.schema))
        for datablock, _, _ in records:
            if _is_alive(datablock) and SCHEMA_KEY in datablock:
                datablock[SCHEMA_KEY] = SCHEMA


def _is_alive(datablock: bpy.types.ID) -> bool:
    try:
        return bool(datablock.session_uid)
    except ReferenceError:
        return False


def _count_datablocks() -> tuple[int, ...]:
    return tuple(len(getattr(bpy.data, name)) for name in _COLLECTION_NAMES)


def _migrate_if_counts_changed() -> None:
    if _state.datablock_counts != _count_datablocks():
        migrate_file()


def _reset_and_migrate(*_: object) -> None:
    _state.migration_error = None
    migrate_file()


def _migrate_added_data(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    """Detect Append, Link, Paste and Make Local. Blender 4.2 has no `blend_import_post`."""
    if depsgraph.mode != "VIEWPORT" or bpy.app.is_job_running("RENDER"):
        return
    originals = [update.id.original for update in depsgraph.updates]
    run_count = _state.run_count
    if any(original.get(SCHEMA_KEY, SCHEMA) != SCHEMA and not original.library for original in originals):
        migrate_file()
    else:
        _migrate_if_counts_changed()
    if _state.run_count != run_count:
        # `depsgraph.updates` may point at removed datablocks, which would crash the next handler.
        depsgraph.update()


@contextmanager
def _reset_state_on_disable() -> Iterator[None]:
    yield
    _state.datablock_counts = _state.newer_data_error = _state.migration_error = None
    if bpy.app.timers.is_registered(_migrate_if_counts_changed):
        bpy.app.timers.unregister(_migrate_if_counts_changed)


REGISTRATION = Registration(
    handlers=[
        ("load_post", _reset_and_migrate, Phase.MIGRATE),
        ("undo_post", _reset_and_migrate, Phase.MIGRATE),
        ("depsgraph_update_post", _migrate_added_data, Phase.MIGRATE),
    ],
    contexts=[register_list_entry(EDIT_CONDITIONS, is_file_editable), _reset_state_on_disable],
)
