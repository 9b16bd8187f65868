"""No engine: the neutral files alone."""

from ...settings import DESCRIPTION_FILE
from .. import EngineWriter

WRITER = EngineWriter(lambda level, context: [], DESCRIPTION_FILE)
