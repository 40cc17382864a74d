"""A workspace's life: its founding, its backups, and its space."""
