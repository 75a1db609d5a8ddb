"""The operations on sessions and episodes. Every transport calls them, and they do not depend on HTTP or sockets."""
