"""The journal in Redis holds live episodes, and the archive in SQL holds ended ones. Internal to envhost."""
