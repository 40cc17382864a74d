"""Finds the photos that show one asset, so that they stay in one split."""
