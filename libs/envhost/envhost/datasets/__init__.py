"""Data sets: a task's rows, by split.

`sources` finds the rows of a file, a hub name or a list, with `tables` for CSV and `json_rows` for JSON. `dataset`
splits them and keeps a copy, and `questions` finds the question and the answer in each.
"""

from envhost.datasets.dataset import Dataset
from envhost.datasets.questions import Questions
from envhost.datasets.rows import DatasetError

__all__ = ["Dataset", "DatasetError", "Questions"]
