"""Plays episodes on a service, and waits for its worker."""

from envhost_store.journal import layout
from harness.calls import Native, ok
from harness.service import eventually


def play(service, *actions, env="moody", goal=None, **reset):
    """A session that has taken these actions, with `episode_id`. By default the last of them ends its episode."""
    goal = goal or sum(action.get("add", 1) for action in actions)
    session = Native(service.http, env, options={"goal": goal}, **reset)
    session.episode_id = session.first["episode_id"]
    session.results = [session.first, *(ok(session.step(action)) for action in actions)]
    return session


def archived(service, *episode_ids):
    """Wait until these episodes have left Redis."""
    with service.redis() as redis:
        eventually(lambda: not redis.exists(*map(layout.episode_key, episode_ids)), 120, "an archived episode")


def read(service, episode_id, **query):
    return ok(service.http.get(f"/v1/episodes/{episode_id}", params=query))


def listed(service, **query):
    """Every page of a list."""
    page = ok(service.http.get("/v1/episodes", params=query))
    more = listed(service, **query | {"cursor": page["next_cursor"]}) if page["next_cursor"] else []
    return page["episodes"] + more


def ask_for_grade(service, episode_id, grader):
    return ok(service.http.post(f"/v1/episodes/{episode_id}/grades", json={"grader": grader}), 202)["job_id"]


def job_when(service, job_id, *statuses):
    """The job, once it has one of these statuses: by default, once it has ended."""

    def reached():
        job = ok(service.http.get(f"/v1/jobs/{job_id}"))
        return job["status"] in (statuses or ("done", "failed")) and job

    return eventually(reached, 180, f"the status of job {job_id}")
