"""Environments that are built from tools, and the tool list that every environment publishes."""
