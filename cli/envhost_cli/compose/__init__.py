"""Adds an author's environments, and envhost.toml, to the Compose project in a checkout of envhost."""
