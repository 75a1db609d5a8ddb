"""The simulated bank: its records, the law, its own policy and sanctions screening."""
