"""Insulator detection: SE-DenseNet Faster R-CNN (`paper`) and a one-stage centre detector (`modern`)."""
