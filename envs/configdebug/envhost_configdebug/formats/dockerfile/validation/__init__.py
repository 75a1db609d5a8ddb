"""The rules that find faults in Dockerfiles."""
