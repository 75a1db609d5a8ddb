"""Recorded calls: whatever a step does that is not a pure function of its state.

`context` is the environment's side. It sends each call, as one of `messages`, to a host from `hosts`, which makes and
records it or answers it from a record. `models` asks a model's server, and `completions` reads the reply.
"""
