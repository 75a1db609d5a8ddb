"""The rules that find faults in Compose files."""
