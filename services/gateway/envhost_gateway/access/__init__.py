"""Authentication and quotas: access modes, keys and visitors."""
