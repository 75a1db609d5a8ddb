"""Lists, exports and regrades the episodes that match a filter. All of it goes through the gateway."""
