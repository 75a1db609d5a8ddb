"""Commands and files in a sandbox, implemented as recorded calls.

`workspace` is the API that an environment uses, and `environment` is a base class built on it. `sandboxes` sends each
operation to a sandbox service, in the format of `messages`. `local` starts such a service for `envhost.play`.
"""
