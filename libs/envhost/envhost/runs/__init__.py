"""The settings, records and statistics of runs, which the agents and the gateway share. Internal to envhost.

Nothing here plays an episode.
"""
