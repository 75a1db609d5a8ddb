"""The rules that find faults in workflows."""
