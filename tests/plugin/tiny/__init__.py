"""A family that trains in a blink: is a patch of noise red or blue? It plugs in as any outside family would."""
