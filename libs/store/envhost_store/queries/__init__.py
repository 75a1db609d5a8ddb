"""Queries over many episodes.

`listing` lists and counts episodes across the journal and the archive, using `pagination` and `text_search`.
`statistics` aggregates ended episodes, from the per-episode values in `totals`.
"""
