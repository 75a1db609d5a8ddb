"""Renders an observation as text for a model, as widgets for the dashboard, and as a feature vector."""
