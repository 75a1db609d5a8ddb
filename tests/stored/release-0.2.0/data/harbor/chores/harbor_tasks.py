"""Written by `envhost envs add --harbor`. The tasks' files are in the blob store."""

from pathlib import Path

from envhost.harbor import HarborEnvironment, read_tasks


class Tasks(HarborEnvironment):
    name = "chores"
    folder = Path(__file__).parent
    tasks = read_tasks(folder)
