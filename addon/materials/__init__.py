"""What all material effects share: private materials, the layer registry and the restore record."""
