"""Serves `/mcp`, which offers an environment's actions as tools in standard MCP and in OpenEnv's dialect of MCP."""
