"""What gateways, workers and the launcher share about foreign environments: other people's OpenEnv servers.

`registry` says which there are, `leases` who holds each upstream socket, `mail` carries a request to its holder, and
`containers` says where the launcher runs an image. `backend` and `backends` make them look like any other environment.
"""

PREFIX = "eh:{0}:f:"
"""Every key is in the journal's first shard, so that one script can use several."""
