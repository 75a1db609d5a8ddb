"""Imports Harbor tasks: `envhost envs add NAME --harbor FOLDER`.

`tasks` reads a task's folder by `config`, `engine` builds its image, and `layers` packs its other files. `importing`
makes rows and snapshots of those, and writes them into a `folder`, which `hosting` has a running service serve.
"""
