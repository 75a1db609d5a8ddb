"""Publishes the service as a Hugging Face Space, for `envhost deploy hf`.

`contents` selects the code and the requirements, `folder` writes the Space's files, and `hub` uploads them.
"""
