"""`params.yaml` and `gates.yaml`. A key or value that is not understood is an error, never ignored."""
