"""Runs the containers of registered images. It is the only part of the service that talks to Docker.

`launcher` decides which containers must run, `engine` starts them confined, and `tunnel` carries connections into them.
"""
