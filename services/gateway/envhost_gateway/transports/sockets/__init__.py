"""WebSockets, as a bare asyncio protocol: that spares each message ASGI's queue and task."""
