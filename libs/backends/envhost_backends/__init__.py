"""The backends, which run environments for the gateway and the worker. All modules are internal.

`interface` defines a backend, and `catalog` finds the backend for an environment's name and version. There are two
kinds: `replicas` calls envhost's own environment servers, and `proxy` calls third-party OpenEnv servers.
"""
