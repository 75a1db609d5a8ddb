"""Recorded calls, which cover everything a step does that is not a pure function of its state.

`context` is the API that an environment uses. It sends each call, as a request from `messages`, to a host from `hosts`.
The host either makes and records the call, or returns a recorded result. `models` maps the roles in `envhost.toml` to
model servers.

`server` sends a request to a model, `completions` parses the response, and `failures` classifies errors. Evaluation and
the judge also use these three modules.
"""
