"""What agents and the gateway both know of runs: their settings, records and statistics. Internal to envhost.

Nothing here plays an episode.
"""
