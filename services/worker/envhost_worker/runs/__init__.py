"""Run jobs: evaluations and training runs that a worker plays through the gateway, like any other client."""
