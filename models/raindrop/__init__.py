"""Raindrop removal: the attentive GAN (`paper`) and a residual U-Net (`modern`)."""
