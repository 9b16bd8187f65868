"""Fog, fog volumes, blending and the lit material."""

from ...addon.blender.registration import Registration
from . import fog, surfaces

REGISTRATION = Registration(classes=[*fog.CLASSES, *surfaces.CLASSES])
