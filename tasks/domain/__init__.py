"""The things that all steps speak of: photos, samples, boxes, scores, findings, and the protocols of a family."""

__all__ = ["drawing", "findings", "photos", "protocols", "readings", "recipes", "samples", "scores"]
