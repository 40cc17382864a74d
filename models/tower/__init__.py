"""Leaning towers: SE-f-AnoGAN (`paper`) and a fine-tuned ImageNet backbone (`modern`)."""
