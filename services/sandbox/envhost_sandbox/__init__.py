"""The sandbox service: runs one operation on a snapshot of files, and stores the new snapshot. It holds no episode."""
