"""OpenEnv's dialect, as one adapter over the episode operations."""
