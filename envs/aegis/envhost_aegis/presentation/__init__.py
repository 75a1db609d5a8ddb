"""An observation as a model reads it, and as the dashboard shows it."""
