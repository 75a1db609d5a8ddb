"""Hosts an unmodified OpenEnv folder. `envhost up` runs one such launcher for each configured folder.

`hosting` takes the folder through these stages:

1. `copying` copies the folder.
2. `project` reads its requirements and locates its app.
3. `installing` creates a virtual environment for it.
4. `fork_server` runs in that virtual environment, and forks a server whenever `engine` requests one.
"""
