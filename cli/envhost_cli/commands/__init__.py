"""One module for each command or group of commands.

A command imports slow libraries only when it runs, because the help and shell completion load every module here.
"""
