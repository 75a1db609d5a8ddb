"""Builds an episode's account, either from the seed or from the user's `fleet` option."""
