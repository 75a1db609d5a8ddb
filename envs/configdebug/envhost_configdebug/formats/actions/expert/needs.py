"""The subjects and values of a workflow's requirements. `{}` is the name of a job."""

GATE = 'What must have passed before job "{}" starts'
ARTIFACT = 'The job whose files job "{}" works on'
SECRET = 'The secret with which job "{}" signs in'
ENVIRONMENT = 'The environment whose rules protect job "{}"'
FOLDER = 'The folder of the code that job "{}" works in'
TIME = 'The time after which job "{}" is given up'
RUNS = 'The only runs that include job "{}"'
SCHEDULE = "When the workflow starts by itself"
IGNORED_FAILURE = "The only step whose failure is ignored"

PUSHES, TAGS, PULL_REQUESTS, SCHEDULED = "pushes to ", "pushes of a release tag", "pull requests", "scheduled runs"
DAYS = ("Sundays", "Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays")
