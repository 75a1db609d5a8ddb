"""The `envhost` command. Its flags are public; its modules are not."""

__version__ = "0.2.0"
