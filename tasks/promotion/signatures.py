"""SSH signatures on decisions, made and checked by `ssh-keygen -Y` as git does it."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tasks.core.errors import Refused, ServiceError, UsageError
from tasks.core.workspace import Workspace
from tasks.versioning.git import Git

NAMESPACE = "linewarden"


def _keygen(*arguments: str | Path, message: bytes | None = None) -> subprocess.CompletedProcess[bytes]:
    if not shutil.which("ssh-keygen"):
        raise ServiceError("Signed decisions need `ssh-keygen`. Install OpenSSH's client.")
    return subprocess.run(["ssh-keygen", *map(str, arguments)], input=message, capture_output=True)


def read_public_key(path: Path) -> str:
    """Return a public key's type and body, without its comment. Any other file raises UsageError."""
    words = path.read_bytes()[:16384].decode(errors="replace").split()[:2] if path.is_file() else []
    if len(words) < 2 or _keygen("-l", "-f", "-", message=" ".join(words).encode()).returncode:
        raise UsageError(f"{path} is not an SSH public key. Give the file that ends in .pub.")
    return " ".join(words)


def is_signed(message: bytes, signature: str, keys: Sequence[str]) -> bool:
    """Return whether one of the keys made this signature of the message."""
    if not signature or not keys:
        return False
    with tempfile.TemporaryDirectory() as scratch:
        allowed = Path(scratch, "allowed")
        signed = Path(scratch, "signature")
        allowed.write_text("".join(f"reviewer {key}\n" for key in keys))
        signed.write_text(signature)
        options = "-Y", "verify", "-n", NAMESPACE, "-I", "reviewer"
        return not _keygen(*options, "-f", allowed, "-s", signed, message=message).returncode


def _is_enrolled(public_key: Path, keys: Sequence[str]) -> bool:
    return public_key.is_file() and " ".join(public_key.read_text(errors="replace").split()[:2]) in keys


def _own_key(workspace: Workspace, keys: Sequence[str], scratch: Path) -> Path:
    """Git's `user.signingkey` may also be a GPG id, or a key for commits that is not enrolled here."""
    setting = Git(workspace.root).setting("user.signingkey")
    named = Path(os.path.expanduser(setting))  # noqa: PTH111 (it leaves a name that is no path as it is)
    in_agent = scratch / "agent.pub"
    in_agent.write_text(setting.removeprefix("key::"))
    if named.suffix != ".pub" and _is_enrolled(Path(f"{named}.pub"), keys):
        return named
    for candidate in (named, *sorted(Path.home().glob(".ssh/*.pub")), in_agent):
        # A literal key is too long for a file's name.
        with suppress(OSError):
            if _is_enrolled(candidate, keys):
                return candidate
    if os.path.isfile(named):  # noqa: PTH113 (likewise)
        return named
    raise Refused("Decisions here must be signed. Give your SSH key with --key, or set git's user.signingkey.")


def sign(workspace: Workspace, message: bytes, keys: Sequence[str], key_file: Path | None) -> str:
    """Sign with one of the actor's enrolled `keys`: the given file, else git's `user.signingkey`, else from ~/.ssh."""
    if not keys:
        raise Refused(
            f"{workspace.actor} has no enrolled key. An enrolled reviewer can run `linewarden reviewers add`."
        )
    with tempfile.TemporaryDirectory() as scratch:
        chosen = key_file.expanduser() if key_file else _own_key(workspace, keys, Path(scratch))
        # As a file: ssh-keygen asks for a passphrase on the terminal only while that is its standard input.
        Path(scratch, "decision").write_bytes(message)
        done = _keygen("-Y", "sign", "-n", NAMESPACE, "-f", chosen, Path(scratch, "decision"))
        if done.returncode:
            raise Refused(f"Could not sign with {chosen}: {done.stderr.decode(errors='replace').strip()}")
        signature = Path(scratch, "decision.sig").read_text()
    if not is_signed(message, signature, keys):
        raise Refused(f"{chosen} is not a key that is enrolled for {workspace.actor}.")
    return signature
