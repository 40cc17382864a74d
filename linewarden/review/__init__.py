"""The pages: served on loopback, or saved as single files. None loads anything from another host."""
