"""The gateway, which serves all of envhost's routes. Run it with `python -m envhost_gateway`.

All of its modules are internal.
"""
