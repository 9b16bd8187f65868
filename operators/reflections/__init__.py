"""Add and remove the skybox, chrome and dynamic chrome."""

from ...addon.blender.registration import Registration
from . import chrome, dynamic, skybox

REGISTRATION = Registration(classes=[*skybox.CLASSES, *chrome.CLASSES, *dynamic.CLASSES])
