"""The champions, together, over a flight. This is the one step that names families, since it chains them."""
