"""The sandbox service, which runs one operation on a snapshot of files and stores the new snapshot. It is stateless."""
