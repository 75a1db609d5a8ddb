"""Reports the service's health, its traffic summed over all gateways, and its Prometheus metrics."""
