"""What import-linter cannot say: that folders use only what other folders offer, and that it is documented."""

import ast
from importlib import import_module

from tests.releases import ROOT


def imports_between_folders():
    """Each module of `tasks` that a file outside its folder imports, with the names taken from it."""
    for path in (path for top in ("linewarden", "flows", "tasks") for path in (ROOT / top).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith("tasks."):
                parts = node.module.split(".")
                if (ROOT / "tasks" / parts[1]).is_dir() and not path.is_relative_to(ROOT / "tasks" / parts[1]):
                    yield from ((*parts[1:], alias.name) for alias in node.names)


def test_a_folder_is_used_only_through_what_it_lists():
    used = set(imports_between_folders())
    unlisted = {names for names in used if names[1] not in import_module(f"tasks.{names[0]}").__all__}
    assert (len(used) > 100, unlisted) == (True, set())


def test_what_a_folder_offers_has_a_docstring():
    bare = set()
    for *module, name in imports_between_folders():
        path = ROOT.joinpath("tasks", *module).with_suffix(".py")
        for node in ast.parse(path.read_bytes()).body if path.exists() else ():
            if getattr(node, "name", "") == name and not ast.get_docstring(node):
                bare.add(f"{'.'.join(module)}.{name}")
    assert bare == set()
