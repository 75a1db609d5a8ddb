"""Hosts an unmodified OpenEnv folder. `envhost up` runs one such launcher for each folder that the user named.

`copying` takes a copy of the folder, `project` reads what it needs and where its app is, and `installing` gives it a
virtual environment. There, `fork_server` forks its servers, as `engine` asks. `hosting` takes it through those stages.
"""
