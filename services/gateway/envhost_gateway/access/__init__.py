"""Who may call the gateway, and how much: access modes, keys and quotas."""
