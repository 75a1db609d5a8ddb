"""An observation as text for a model, as a view for the dashboard, and as numbers."""
