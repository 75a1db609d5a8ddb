"""Hosts foreign environments, which are third-party OpenEnv servers, behind the `Backend` interface.

Such a server keeps an episode's state behind one socket. The modules divide the work as follows:

- `router` sends each request to the gateway that holds the socket, using `leases` and `mailbox`.
- `session` keeps the socket (`upstream`) synchronised with the journal, and uses `replay` to restore it.
- `registry` lists the servers, and `slots` and `containers` allocate their capacity.
- `probe` and `audit` find out how a server behaves, and `overrides` applies the operator's settings.
"""

PREFIX = "eh:{0}:f:"
"""Every key is in the journal's first shard, so that one script can use several keys."""
