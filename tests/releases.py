"""Released versions of Linewarden, to store things as users have stored them."""

import io
import json
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from tests.sites import ENGINEER

ROOT = Path(__file__).parents[1]
RELEASES = ["72cfa49", "e69dafb"]
SCRIPT = """
import json, os, subprocess, sys
from linewarden import cli
assert cli.__file__.startswith(sys.argv[1])
for words in json.loads(sys.argv[2]):
    if words[0] == "cd":
        os.chdir(words[1])
    elif words[0] == "as":
        os.environ["GIT_AUTHOR_EMAIL"] = words[1]
    elif words[0] == "sh":
        subprocess.run(words[1], shell=True, check=True)
    else:
        try:
            cli.main(words)
        except SystemExit as stop:
            assert not stop.code, words
"""


@dataclass
class Release:
    folder: Path

    @classmethod
    def unpack(cls, commit, folder):
        source = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
        assert not source.returncode, f"This checkout lacks the release {commit}. Run `git fetch --unshallow`."
        with tarfile.open(fileobj=io.BytesIO(source.stdout)) as archive:
            archive.extractall(folder, filter="data")
        return cls(folder)

    def run(self, site, *commands, actor=ENGINEER):
        """Its commands, in one process. `cd`, `as` and `sh` change the folder and the person, and call a shell."""
        words = json.dumps([list(map(str, command)) for command in commands])
        path = f"{self.folder}:{self.folder / 'tests/plugin'}"
        site.shell(sys.executable, "-P", "-c", SCRIPT, self.folder, words, actor=actor, PYTHONPATH=path)
