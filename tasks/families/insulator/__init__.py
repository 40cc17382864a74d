"""The family that finds insulators and their faults."""
