"""What runs environments for the gateway and the worker. Its modules are internal.

`interface` says what a backend is, and `catalog` finds the backend for an environment's name and version. There are two
kinds: `replicas` calls our own environments' servers, and `proxy` calls other people's OpenEnv servers.
"""
