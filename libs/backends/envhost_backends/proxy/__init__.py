"""Hosts foreign environments, which are other people's OpenEnv servers, behind the `Backend` interface.

Such a server keeps an episode's state behind one socket. `router` sends each request to the gateway that holds that
socket, using `leases` and `mailbox`. There, `session` keeps the socket (`upstream`) in step with the journal, by
`replay` if need be. `registry` lists the servers, and `slots` and `containers` share out their capacity.
`probe` and `audit` find out how a server behaves, and `completion` adds what its operator says of it.
"""

PREFIX = "eh:{0}:f:"
"""Every key is in the journal's first shard, so that one script can use several."""
