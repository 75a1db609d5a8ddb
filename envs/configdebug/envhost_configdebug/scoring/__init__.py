"""Grades repairs: against the valid original if the faults were injected, and otherwise by the content preserved."""
