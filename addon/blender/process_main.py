"""The script of a `BlenderProcess`. It runs outside the package, so it has no relative imports."""

import gc
import importlib.util
import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue


def run_child(module_name: str, directory: Path) -> None:
    package = _load_package()
    requests: SimpleQueue[str] = SimpleQueue()
    abort_transactions = import_module(f"{package}.addon.core.transaction").abort_transactions
    # On Windows, a pending read of descriptor 0 would block the loading of libraries.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    arguments = (pipe, requests, abort_transactions, directory)
    threading.Thread(target=_read_requests, args=arguments, daemon=True).start()
    gc.disable()  # Imports create few cycles and many objects, which each collection would traverse.
    import_module(package).register(has_interface=False)  # Defines the properties that scenes store.
    gc.freeze()
    gc.enable()
    # After the import of bpy, which installs its own handler. The parent decides when to exit.
    for signal_number in signal.Signals:
        if signal_number.name in ("SIGINT", "SIGPIPE"):
            signal.signal(signal_number, signal.SIG_IGN)
    import_module(f"{package}.{module_name}").run_worker_loop(directory, iter(requests.get, None))
    os._exit(0)  # Blender's shutdown is slow, and has nothing to save.


def _read_requests(
    pipe: int, requests: SimpleQueue[str], abort_transactions: Callable[[], None], directory: Path
) -> None:
    """Exit when the parent closes `pipe` or dies. Blender releases the GIL while it renders or bakes."""
    try:
        with os.fdopen(pipe, encoding="utf-8") as lines:
            for line in lines:
                requests.put(line.rstrip("\n"))
        abort_transactions()
        shutil.rmtree(directory, ignore_errors=True)
    finally:
        os._exit(1)


def _load_package() -> str:
    """Return the name under which this copy of Cubelight is imported, loading it by path if it is not."""
    init_path = Path(__file__).resolve().parents[2] / "__init__.py"
    for name, module in list(sys.modules.items()):
        if name.endswith("cubelight") and module.__file__ and Path(module.__file__).resolve() == init_path:
            return name  # Enabled as an extension.
    spec = importlib.util.spec_from_file_location("cubelight", init_path)
    assert spec
    assert spec.loader
    sys.modules["cubelight"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return "cubelight"


if __name__ == "__main__":
    run_child(sys.argv[-2], Path(sys.argv[-1]))
