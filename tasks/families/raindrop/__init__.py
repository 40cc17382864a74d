"""The family that removes raindrops from photos."""
