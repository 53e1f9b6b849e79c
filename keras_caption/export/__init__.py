"""Pixels-to-caption models that run without this package. Start at `exporting.export`."""
