"""The oracle, the cheats and the baselines. They use only the observation."""
