"""Grades the repair of a user's broken file, for which there is no valid original to compare with."""
