"""The backend for envhost's own environments.

`discovery` finds their replicas, `backend` chooses a replica for each call, and `connection` sends the call to it.
`legacy` is the connection to a replica that speaks protocol 1.
"""
