"""The model proxy. It forwards an agent's calls to a role's model, and stores them as traces of the agent's session."""
