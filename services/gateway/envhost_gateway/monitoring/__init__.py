"""Reports the service's health, its figures summed over all gateways, and its Prometheus metrics."""
