"""Standalone traces, which are stored beside an episode instead of in a step's record, such as the model proxy's.

`standalone` stores and reads them across the journal and the archive. `merging` joins them to the steps' own traces.
"""
