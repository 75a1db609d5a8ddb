"""Tools: environments that are made of them, and the list of them that every environment publishes."""
