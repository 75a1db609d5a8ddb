"""The review of one account: its scenario, its steps, and the long grade of its result."""
