"""Health checks. `checks` tests Redis and the database, and `findings` defines the result of any check."""
