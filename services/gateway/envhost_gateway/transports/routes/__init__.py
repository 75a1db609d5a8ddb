"""The native HTTP routes. Each module here has a `router`, and the application includes them all."""
