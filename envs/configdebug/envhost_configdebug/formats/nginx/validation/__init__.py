"""The rules that find faults in nginx files."""
