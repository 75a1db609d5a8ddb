"""Code that the formats based on YAML and JSON share.

`syntax` parses, edits and writes documents, and `schemas` validates them. `checks` and `changes` implement the `expert`
level of Compose and Kubernetes. `expert` implements that of plain JSON and YAML.
"""
