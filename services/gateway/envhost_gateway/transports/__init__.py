"""The gateway's protocols: the native routes, OpenEnv, MCP and WebSockets. Each calls the operations in `episodes`."""
