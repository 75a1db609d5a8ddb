"""Grades a repair: against the original for a generated file, or by what it keeps of a user's file."""
