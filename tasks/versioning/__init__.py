"""DVC and git: the versions of the data, and the record and cache of stages."""
