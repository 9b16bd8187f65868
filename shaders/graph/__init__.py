"""Building, analyzing and layering node graphs."""
