"""Serves OpenEnv's protocol by translating it into the episode operations."""
