"""The backend for our own environments.

`discovery` finds their replicas, `backend` chooses one for each call, and `connection` carries the call to it.
`legacy` does the same for a replica that speaks protocol 1.
"""
