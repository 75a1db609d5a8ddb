"""Local git repositories, for tests that clone or install from one."""

import subprocess


def commit_all(folder):
    """Make a folder a repository, with everything in it as the first commit."""
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *arguments], check=True)
