"""The image comment that records the engine and layout, because pixels do not determine a cube's axes."""

import re
from typing import NamedTuple

from .engines import LAYOUTS, TARGET_ENGINES

_PATTERN = re.compile(
    f"Cubelight engine=({'|'.join(TARGET_ENGINES)}) layout=({'|'.join(LAYOUTS)})\\b".encode()
)


class ImageOrigin(NamedTuple):
    engine: str
    layout: str

    def encode(self) -> bytes:
        return f"Cubelight engine={self.engine} layout={self.layout}".encode()


def parse_origin(comment: bytes) -> ImageOrigin | None:
    match = _PATTERN.search(comment)
    return ImageOrigin(match[1].decode(), match[2].decode()) if match else None
