"""What the gateway works out about runs. It plays none."""
