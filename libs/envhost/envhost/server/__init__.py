"""A replica, which serves one environment to gateways and workers. Run it as `python -m envhost.server TARGET`.

`dispatcher` receives calls from connections, `queue` holds the waiting calls, and `scheduler` assigns each to a process
from `pool`. `step_process` is the main loop of such a process, in which `host` calls the environment. For an
`AsyncEnvironment`, the process runs `event_loop` instead, and `relay` forwards its recorded calls.
"""
