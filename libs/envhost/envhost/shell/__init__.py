"""Commands and files in a sandbox, as recorded calls.

`workspace` is the environment's side, and `environment` is a ready-made kind of environment on it. The host sends each
operation, as one of `messages`, through `sandboxes` to a sandbox service. `local` starts one for `envhost.play`.
"""
