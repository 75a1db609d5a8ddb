"""The bank's world: its records, the law, its own policy, and sanctions screening."""
