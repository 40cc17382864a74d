"""Networks and their training: arrays in, arrays out.

Imports inside this package are relative, because a copy of it travels under another name with each MLflow model.
The `config` modules, `packs`, `folders` and `run` import no torch.
"""
