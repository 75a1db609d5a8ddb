"""Calls environments' servers, for the gateway and the worker. Internal to envhost.

`fleet` finds the replicas, `pool` holds those of one version and decides where a call runs, `link` is the shared
connection that carries nearly every call, and `line` is a connection for one call at a time.
"""
