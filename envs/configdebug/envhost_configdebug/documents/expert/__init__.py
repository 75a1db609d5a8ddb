"""The `expert` level of JSON and YAML: the settings of a whole system, with a schema and stated requirements.

Each module in `systems` describes one kind of system by filling in a `SystemPlan`. With a seed, the plan generates a
file, its schema and its requirements. With an existing file, the same plan produces the rules that the file must
satisfy and the mistakes that can be injected. `faults` turns the mistakes into edits, and `format` implements the
format.
"""
