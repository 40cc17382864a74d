"""What made a model, which models used a photo, and the review that gathers this for a candidate."""

__all__ = ["backward", "between", "forward", "review"]
