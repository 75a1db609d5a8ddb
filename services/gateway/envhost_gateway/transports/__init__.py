"""The ways in: the native routes, OpenEnv's routes, MCP and WebSockets. Each calls the operations in `episodes`."""
