"""The model proxy: it passes an agent's calls on to a role's model, and keeps them as the traces of its session."""
