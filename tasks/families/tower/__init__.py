"""The family that tells leaning towers from upright ones."""
