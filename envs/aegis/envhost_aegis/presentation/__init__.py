"""Renders an observation as text for a model, and as widgets for the dashboard."""
