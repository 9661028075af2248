"""A folder's topic, read from Git's own files: starting `git` takes longer than a whole hook."""

import os
import re
from pathlib import Path

from metacortex.domain import limits

_DEFAULT_TOPIC = "general"


def topic_of(folder: Path) -> str:
    """The same for a repository's root, its subfolders, its worktrees and its other clones."""
    folder = Path(os.path.realpath(folder))
    root = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    if root:
        name = _repository_name(root)
    else:
        # The agent may have changed folder since the session began.
        project = Path(os.path.realpath(os.environ.get("CLAUDE_PROJECT_DIR") or folder))
        folder = project if folder.is_relative_to(project) else folder
        name = "" if folder == Path.home() else folder.name
    return name.encode(errors="replace").decode().strip()[: limits.NAME_CHARS] or _DEFAULT_TOPIC


def _repository_name(root: Path) -> str:
    shared = root / ".git"
    if shared.is_file():
        shared = root / _read(shared).removeprefix("gitdir:").strip()
    is_worktree = (shared / "commondir").is_file()
    shared = Path(os.path.realpath(shared / _read(shared / "commondir")))
    config = _read(shared / "config")
    if chosen := _setting(config, "metacortex", "topic"):
        return chosen
    if origin := _setting(config, r'remote\s+"origin"', "url"):
        last = re.split(r"[/\\:]", re.sub(r"[/\\]*(?:\.git)?[/\\]*$", "", origin))[-1]
        if last.strip(".") and "@" not in last:
            return last
    if not is_worktree:
        return root.name
    return shared.parent.name if shared.name.startswith(".") else shared.name.removesuffix(".git")


def _setting(config: str, section: str, name: str) -> str | None:
    inside = rf"(?im)^[ \t]*\[{section}\](?:.*\n(?![ \t]*\[))*?"
    pattern = rf'{inside}[ \t]*{name}[ \t]*=[ \t]*(?:"(.*?)"|([^#;\n]*))'
    found = re.search(pattern, config)
    return (found[1] or found[2] or "").strip() if found else None


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "surrogateescape").strip() if path.is_file() else ""
    except OSError:
        return ""
