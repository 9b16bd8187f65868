"""Lightmap density measurement, the pre-bake checklist and its fixes."""
