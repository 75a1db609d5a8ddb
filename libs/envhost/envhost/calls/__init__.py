"""Recorded calls: whatever a step does that is not a pure function of its state.

`context` is the environment's side. It sends each call, as one of `messages`, to a host from `hosts`, which makes and
records it or answers it from a record. `models` has the roles of `envhost.toml`.

`server` asks a model, `completions` reads its reply and `failures` its errors. Evaluation and the judge use these too.
"""
