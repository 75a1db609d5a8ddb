"""Validates the `fleet` option, which describes a user's own account, and converts it to an `Account`."""
