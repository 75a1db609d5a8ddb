"""Serves WebSockets with a plain asyncio protocol, which avoids ASGI's queue and task for each message."""
