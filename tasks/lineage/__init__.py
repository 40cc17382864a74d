"""What made a model, and which models used a photo."""
