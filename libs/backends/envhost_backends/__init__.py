"""What runs environments for the gateway and the worker: our own replicas, and the proxy for OpenEnv servers."""
