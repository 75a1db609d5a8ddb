"""Data sets, which provide a task's rows by split.

`sources` reads rows from a file, a Hugging Face data set or a list, using `tables` for CSV and `json_rows` for JSON.
`dataset` splits the rows and stores a copy. `questions` uses `columns` to find the question and the answers in each
row.
"""

from envhost.datasets.dataset import Dataset
from envhost.datasets.questions import Questions
from envhost.datasets.rows import DatasetError

__all__ = ["Dataset", "DatasetError", "Questions"]
