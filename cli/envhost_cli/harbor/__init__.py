"""Imports Harbor tasks, for `envhost envs add NAME --harbor FOLDER`.

`tasks` reads a task's folder, and `config` defines its `task.toml`. `engine` builds the task's image, and `layers`
packs its other files. `rows` turns these into a data set row and snapshots. `importing` runs those steps for every
task, and writes the result to a `folder`. `hosting` then waits for a running service to serve it.
"""
