"""Matches a delivery's label files and sheets to its photos."""
