"""SSH signatures on decisions, made and checked by `ssh-keygen -Y` as git does it."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tasks.errors import Refused, ServiceError, UsageError
from tasks.workspace import Workspace

NAMESPACE = "linewarden"


def _keygen(*arguments: str | Path, message: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    if not shutil.which("ssh-keygen"):
        raise ServiceError("Signed decisions need `ssh-keygen`. Install OpenSSH's client.")
    return subprocess.run(["ssh-keygen", *map(str, arguments)], input=message, capture_output=True)


def read_public_key(path: Path) -> str:
    """The key's type and body, without its comment."""
    words = path.read_bytes()[:16384].decode(errors="replace").split()[:2] if path.is_file() else []
    if len(words) < 2 or _keygen("-l", "-f", "-", message=" ".join(words).encode()).returncode:
        raise UsageError(f"{path} is not an SSH public key. Give the file that ends in .pub.")
    return " ".join(words)


def is_signed(message: bytes, signature: str, keys: Sequence[str]) -> bool:
    if not signature or not keys:
        return False
    with tempfile.TemporaryDirectory() as scratch:
        allowed, signed = Path(scratch, "allowed"), Path(scratch, "signature")
        allowed.write_text("".join(f"reviewer {key}\n" for key in keys))
        signed.write_text(signature)
        options = "-Y", "verify", "-n", NAMESPACE, "-I", "reviewer"
        return not _keygen(*options, "-f", allowed, "-s", signed, message=message).returncode


def sign(workspace: Workspace, message: bytes, keys: Sequence[str], key_file: Path | None) -> str:
    """Sign with one of the actor's enrolled `keys`: the given file, else git's `user.signingkey`, else from ~/.ssh."""
    if not keys:
        raise Refused(
            f"{workspace.actor} has no enrolled key. An enrolled reviewer can run `linewarden reviewers add`."
        )
    usual = (path for path in sorted(Path.home().glob(".ssh/*.pub")) if path.read_text().startswith(tuple(keys)))
    chosen = key_file or workspace.git.setting("user.signingkey") or next(usual, None)
    if not chosen:
        raise Refused("Decisions here must be signed. Give your SSH key with --key, or set git's user.signingkey.")
    done = _keygen("-Y", "sign", "-n", NAMESPACE, "-f", Path(chosen).expanduser(), message=message)
    if done.returncode:
        raise Refused(f"Could not sign with {chosen}: {done.stderr.decode(errors='replace').strip()}")
    if not is_signed(message, done.stdout.decode(), keys):
        raise Refused(f"{chosen} is not a key that is enrolled for {workspace.actor}.")
    return done.stdout.decode()
