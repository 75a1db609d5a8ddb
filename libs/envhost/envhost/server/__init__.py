"""A replica: serves one environment to gateways and workers. Run it as `python -m envhost.server TARGET`.

`dispatcher` takes calls from their connections, `queue` holds those that wait, `scheduler` decides which process runs
each, `step_process` is such a process, and `host` calls the environment in it. For an `AsyncEnvironment`, the process
runs `event_loop`, and `relay` passes its recorded calls on.
"""
