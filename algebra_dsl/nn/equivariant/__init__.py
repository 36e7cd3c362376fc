"""Layers and networks that commute with a group, for any spaces that it acts on."""
