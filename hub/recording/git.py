"""The state of the script's repository, from the ``git`` command."""

import contextlib
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

from hub import limits
from hub.capture.secrets import mask_text
from hub.events import Git
from hub.settings import working_folder

# Looking must run none of the repository's programs, take no lock and fetch nothing.
_GIT = ("git", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}
_CUT = "\n# hub: The patch is too long to keep, and ends here.\n"
_spawning = threading.RLock()


def places_of_script() -> list[str]:
    """Where to look: beside the script unless it is an installed tool, then where it was run."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    here = working_folder()
    places = [here] if here else []
    if isinstance(script, str) and (here or os.path.isabs(script)):
        folder = os.path.dirname(os.path.abspath(script))
        pythons = os.path.dirname(sys.executable or ""), os.path.dirname(os.__file__)
        if folder not in pythons and not re.search(r"\b(site|dist)-packages\b", folder):
            places.insert(0, folder)
    return places


class Repository:
    """Asks git, for as long as that takes. Another thread can ``cancel`` it."""

    def __init__(self, places: list[str]) -> None:
        self._places = places
        self._root: Path | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._cancelled = False

    def head(self) -> Git | None:
        """All but ``dirty``. ``None`` without git, a repository or a commit."""
        paths = (Path(os.path.realpath(place)) for place in self._places)
        above = (folder for path in paths for folder in (path, *path.parents))
        self._root = next((each for each in above if os.path.exists(each / ".git")), None)
        if not (self._root and (found := self._ask("rev-parse", "HEAD", "--abbrev-ref", "HEAD"))):
            return None
        commit, _, branch = found.decode(errors="replace").strip().partition("\n")
        remote = (self._ask("ls-remote", "--get-url") or b"").decode(errors="replace").strip()
        return Git(
            time=time.time(),
            commit=commit,
            branch=None if branch == "HEAD" else mask_text(branch),
            remote=without_credentials(remote) or None,
            dirty=None,
        )

    def is_dirty(self) -> bool | None:
        """Whether a tracked file differs from the commit. In a huge repository this is slow."""
        changes = self._ask("status", "--porcelain", "--untracked-files=no", "--no-renames", most=1)
        return None if changes is None else bool(changes)

    def patch(self) -> bytes:
        # Unlike `git diff`, this never writes the index, and ignores the user's taste in diffs.
        arguments = ("diff-index", "--patch", "--no-ext-diff", "--no-textconv", "HEAD", "--")
        data = self._ask(*arguments, most=limits.DIFF_BYTES) or b""
        text = data.decode(errors="surrogateescape")
        if len(data) == limits.DIFF_BYTES:
            text = text.rpartition("\n")[0] + _CUT
        return mask_text(text).encode(errors="surrogateescape")

    def cancel(self) -> None:
        self._cancelled = True
        if process := self._process:
            with contextlib.suppress(OSError):
                process.kill()

    def _ask(self, *arguments: str, most: int = 2**16) -> bytes | None:
        """Up to ``most`` bytes of the answer, or ``None`` if git fails."""
        if self._cancelled:
            return None
        try:
            with _spawning:
                process = self._process = subprocess.Popen(
                    [*_GIT, *arguments],
                    cwd=self._root,
                    env=os.environ | _VARIABLES,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
        except OSError:
            return None
        with process:
            assert process.stdout is not None
            answer = b"" if self._cancelled else process.stdout.read(most)
            if len(answer) == most or self._cancelled:
                process.kill()
        return (
            answer if len(answer) == most or not (process.returncode or self._cancelled) else None
        )


def without_credentials(url: str) -> str:
    """Over HTTP, even the user's name may be a token."""
    url = re.sub(r"(?i)(https?://).*@", r"\1", url)
    url = re.sub(r"(://[^:/@]*):.*@", r"\1@", url)
    return mask_text(re.sub(r"(://[^?#]*)[?#].*", r"\1", url))


# A worker that is forked in that moment would hold git's pipe open for as long as it lives.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_spawning.acquire,
        after_in_parent=_spawning.release,
        after_in_child=_spawning.release,
    )
