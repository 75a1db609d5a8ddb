"""A user's program that was written from the manual of commit 112859c, and passes on that commit. Never edit this file.

Run it as `python main.py PORT MODEL_URL` in a copy of its folder. The model must reply `{"coin": 1}` to every request.
"""

import asyncio
import json
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx

import envhost
from envhost import AsyncClient, Client, EnvhostError, play
from envhost.checker import check_environment
from envhost.discovery import load_environment
from envhost_agents.adapters import EnvironmentFactory, GymEnv, GymVectorEnv
from envhost_agents.evaluation import ModelSettings, Settings, evaluate

PORT, MODEL_URL = sys.argv[1:]
URL = f"http://127.0.0.1:{PORT}"
ENVHOST = [sys.executable, "-m", "envhost_cli"]
RESULT = {"session_id", "episode_id", "step", "observation", "reward", "done", "truncated", "score", "success"}
WRONG = {"coin": 0}


def command(line):
    return subprocess.run([*ENVHOST, *line.split()], stdout=subprocess.PIPE, text=True, check=True).stdout


def solve(observation):
    return {"coin": observation["paid"] - observation["price"]}


def error_of(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except EnvhostError as error:
        return error
    raise AssertionError("the call was accepted")


def without_a_host(env):
    episode = play(env, env.oracle(), "large", split="test", seed=3, options={"customers": 2})
    assert (episode.score, episode.reward, len(episode.actions)) == (1.0, 2.0, 2)
    assert env.text(episode.first_observation).startswith("The price is")
    assert not check_environment(env).failures
    command("new tally")
    assert {"tally_env.py", "openenv.yaml", "README.md", "Dockerfile"} <= {
        each.name for each in Path("tally").iterdir()
    }
    assert "oracle_solves" in json.dumps(json.loads(command("check tally --episodes 5 --only oracle_solves --json")))


def play_resume_and_fork(client):
    with client.create("change", task="small", seed=7, labels={"agent": "demo"}, graders=["audit"]) as session:
        result = session.result
        assert (result.step, result.reward, result.score) == (0, None, None)
        while not result.done:
            result = session.step(solve(result.observation))
        assert (result.score, result.success, result.truncated, result.metadata["mistakes"]) == (1.0, True, False, 0)
        assert error_of(session.step, WRONG).code == "episode_over"

    session = client.create("change", seed=1)
    session.step(WRONG)
    with Client(URL, os.environ["ENVHOST_API_KEY"], timeout=90, deadline=120) as other:
        resumed = other.resume(session.id)
        assert resumed.result.step == 1
        resumed.step(WRONG)
    assert error_of(session.step, {"coin": 3}).code == "conflict"
    session.refresh()
    assert session.result.step == 2
    right, wrong = session.fork(step=0, count=2)
    assert (right.step(solve(right.result.observation)).reward, wrong.step(WRONG).reward) == (1, 0)
    assert session.reset(task="large", split="validation", seed=2, options={"customers": 1}).step == 0
    error = error_of(session.step, {"con": 3})
    assert error.code == "invalid" and "con" in error.message
    assert "customers" in error_of(client.create, "change", options={"customers": 0}).message
    assert error_of(client.resume, "nobody").code == "not_found"
    return result.episode_id


def batches(client):
    with client.batch() as batch:
        created = [batch.create("change", seed=seed) for seed in range(8)]
    sessions = [future.result() for future in created]
    with client.batch() as batch:
        steps = [batch.step(each, solve(each.result.observation)) for each in sessions[1:]]
        failed = batch.step(sessions[0], {})
    assert sum(future.result().reward for future in steps) == 7 and error_of(failed.result).code == "invalid"
    with client.batch() as batch:
        reset, forks = batch.reset(sessions[0], seed=9), batch.fork(sessions[1], count=2)
        batch.close(sessions[2])
    assert (reset.result().step, [each.result.step for each in forks.result()]) == (0, [1, 1])
    assert error_of(client.resume, sessions[2].id).code == "not_found"


def prompts(client):
    change = client.env("change")
    assert [each.name for each in client.envs()] == ["change"]
    assert change.instructions.startswith("Answer") and tuple(change.reward_range) == (0, 1)
    assert (len(change.tasks), change.choices["ten"]) == (2, {"coin": 10}) and "action" in change.schemas
    shown = [{"price": 10, "paid": 35}]
    assert client.render("change", shown, "text") == ["The price is 10, and the customer paid 35."]
    assert client.render("change", shown, "features") == [[0.5]]
    assert client.render("change", shown, "view")[0][0]["rows"] == [[10, 35]]


def episodes_grades_and_runs(client, finished):
    assert [step.reward for step in client.episode(finished).steps] == [None, 1, 1, 1]
    assert client.grade(finished, "replay") is None
    job_id = client.request_grade(finished, "replay")
    for grader in ("replay", "audit"):
        grade = client.wait_for_grade(finished, grader, timeout=120)
        assert (grade.status, grade.value) == ("done", 1.0)
    assert grade.details["given"] > 0 and client.job(job_id).status == "done"
    filters = {"task": "small", "split": "train", "min_score": 0.5, "max_score": 1, "forks": False}
    found = client.episodes(env="change", status="finished", labels={"agent": "demo"}, **filters)
    assert [(each.episode_id, each.score) for each in found] == [(finished, 1.0)]

    client.save_run("demo", kind="train", env="change", settings={"learning_rate": 1e-4})
    client.add_points("demo", [{"step": 1, "values": {"reward": 0.4}}])
    assert client.run("demo").points[0].values == {"reward": 0.4}
    assert [each.run_id for each in client.runs()] == ["demo"]


async def asynchronously(env):
    async def episode(seed):
        async with await client.create("change", seed=seed) as session:
            while not session.result.done:
                await session.step(solve(session.result.observation))
            return session.result.score

    async with AsyncClient() as client:
        assert await asyncio.gather(*map(episode, range(8))) == [1.0] * 8
        session = await client.resume((await client.create("change")).id)
        [fork] = await session.fork()
        stepped, refused = await client.batch([session.step(WRONG), fork.step({})])
        assert stepped.step == 1 and isinstance(refused, EnvhostError)

        report = await evaluate(
            client, Settings(env="change", policy="oracle", episodes=4), run_id="nightly", local=env
        )
        assert (report.status, report.episodes, report.failed, report.mean_score) == ("done", 4, 0, 1)
        assert (await client.run("nightly")).status == "done"
        model = ModelSettings(base_url=MODEL_URL, name="clerk")
        report = await evaluate(client, Settings(env="change", policy="llm", episodes=2, model=model))
        assert (report.status, report.episodes, report.failed, report.mistakes) == ("done", 2, 0, 0)


def adapters(client):
    env = GymEnv("change", task="small", options={"customers": 1}, labels={"agent": "gym"}, client=client)
    observation, _ = env.reset(seed=0)
    assert env.action_space.n == 6 and env.observation_space.contains(observation)
    _, reward, terminated, truncated, info = env.step([1, 2, 5, 10, 20, 50].index(round(observation[0] * 50)))
    assert (reward, terminated, truncated, info["score"], info["is_success"]) == (1, True, False, 1, True)
    assert client.episode(env.episode_id).seed == 0
    env.close()

    vector = GymVectorEnv("change", 3, task="small", autoreset_mode="SameStep")
    assert vector.reset(seed=0)[0].shape == (3, 1) and len(set(vector.episode_ids)) == 3
    assert vector.step(vector.action_space.sample())[1].shape == (3,)
    vector.close()

    factory = pickle.loads(pickle.dumps(EnvironmentFactory("change", task="small", url=URL, deadline=60)))
    rows, rollout = factory.rows(2), factory()
    assert [row["seed"] for row in rows] == [0, 1] and "The price is" in rollout.reset(**rows[0])
    rollout.act(**solve(rollout.result.observation))
    assert (rollout.result.reward, rollout.failure) == (1, None)


def native_routes(http, finished):
    def call(method, path, status=200, **body):
        response = http.request(method, path, json=body or None)
        assert response.status_code == status, (path, response.text)
        return response.json() if response.content else None

    first = call("POST", "/v1/sessions", 201, env="change", task="small", seed=1, session_id="first")
    assert first.keys() >= RESULT and first["reward"] is None
    step = call("POST", "/v1/sessions/first/step", action=WRONG, step=1)
    assert step == call("POST", "/v1/sessions/first/step", action=WRONG, step=1) == call("GET", "/v1/sessions/first")
    assert call("POST", "/v1/sessions/first/step", 409, action={"coin": 3}, step=1)["error"]["code"] == "conflict"
    assert len(call("POST", "/v1/sessions/first/fork", 201, step=0, count=4)["sessions"]) == 4
    ops = [{"op": op, "session_id": "first"} for op in ("reset", "close", "reset")]
    reset, closed, gone = call("POST", "/v1/batch", ops=ops)["results"]
    assert (reset["step"], closed, gone["error"]["code"]) == (0, {"closed": True}, "not_found")
    call("DELETE", "/v1/sessions/first", 204)
    assert http.post("/v1/sessions", content="{").json()["error"]["code"] == "unreadable"

    page = call("GET", "/v1/episodes?env=change&label=agent=demo&max_score=1&full=true&limit=10")
    assert ([len(each["steps"]) for each in page["episodes"]], page["next_cursor"]) == ([4], None)
    episode = call("GET", f"/v1/episodes/{finished}?first=1&last=2")
    assert ([each["step"] for each in episode["steps"]], episode["last_step"], len(episode["grades"])) == ([1, 2], 3, 2)
    assert call("POST", f"/v1/episodes/{finished}/fork", 201, step=1)["sessions"][0]["step"] == 1
    job = call("POST", f"/v1/episodes/{finished}/grades", 202, grader="replay")
    assert job.keys() >= {"job_id", "episode_id", "env", "grader", "version", "status", "reason", "details", "tries"}
    assert job["job_id"] in [each["job_id"] for each in call("GET", "/v1/jobs?status=done&limit=10")["jobs"]]
    assert [each["run_id"] for each in call("GET", "/v1/runs?kind=train&env=change&limit=5")["runs"]] == ["demo"]
    assert call("GET", "/v1/envs")["envs"][0]["graders"] and call("GET", "/v1/me")["admin"]
    for path in ("/livez", "/readyz", "/openapi.json", "/v1/overview?window_s=300", "/v1/foreign", "/v1/keys"):
        call("GET", path)
    assert 'envhost_steps_total{env="change"}' in http.get("/metrics").text
    assert http.get("/v1/envs", headers={"Authorization": "Bearer wrong"}).status_code == 401


def openenv_routes(http):
    base, named = "/envs/change", {"x-session-id": "theirs"}
    first = http.post(f"{base}/reset", json={"task_id": "small", "seed": 1, "row": 5}, headers=named).json()
    assert first["observation"]["metadata"]["ignored"] == ["row"]
    step = http.post(f"{base}/step", json={"action": solve(first["observation"])}, headers=named).json()
    assert (step["reward"], step["done"], step["info"]["session_id"], step["info"]["step"]) == (1, False, "theirs", 1)
    assert http.post(f"{base}/sessions/theirs/step", json=WRONG).json()["reward"] == 0
    state = http.get(f"{base}/sessions/theirs/state").json()
    assert (state["step_count"], state["served"]) == (2, 2)
    assert http.get(f"{base}/info").json()["name"] == "change"

    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "act", "arguments": WRONG}}
    assert "done" in json.dumps(http.post(f"{base}/sessions/theirs/mcp", json=request).json()["result"])
    assert http.get("/v1/sessions/theirs").json()["done"]


def commands(finished):
    common = "--all-tasks --episodes 4 --samples 2 --split test --seed 5 --option customers=2 --concurrency 2 --json"
    oracle = json.loads(command(f"eval change --policy oracle --source . --out runs/oracle {common}"))
    assert (oracle["episodes"], oracle["failed"], oracle["mean_score"], oracle["mean_reward"]) == (4, 0, 1, 2)
    assert (oracle["success_rate"], oracle["counts"], len(oracle["ci95"])) == (1, {"mistakes": 0}, 2)
    assert oracle["by_task"]["large"]["mean_score"] == 1 and {"pass_at_k", "reward_ci95", "compliance"} <= oracle.keys()
    assert oracle == json.loads(Path("runs/oracle/report.json").read_text())
    flags = f"--base-url {MODEL_URL} --model clerk --temperature 0 --max-tokens 50 --history 2 --param top_p=1"
    model = json.loads(command(f"eval change --policy llm {flags} --out runs/model {common}"))
    assert (model["episodes"], model["failed"], model["mistakes"]) == (4, 0, 0) and model["tokens"]
    files = {"report.md", "report.json", "episodes.jsonl", "run.json", "replies.jsonl"}
    assert files <= {each.name for each in Path("runs/model").iterdir()}
    assert command("compare runs/model runs/oracle")

    command("export --env change --label agent=demo --out episodes.jsonl")
    line = json.loads(Path("episodes.jsonl").read_text())
    assert line.keys() >= {"env", "env_version", "task", "split", "seed", "success", "parent_id", "parent_step"}
    assert (line["episode_id"], line["status"], line["score"], line["reward"]) == (finished, "finished", 1, 3)
    assert json.loads(line["labels"]) == {"agent": "demo"} and json.loads(line["grades"])
    assert json.loads(line["steps"][1]["action"]) == solve(json.loads(line["steps"][0]["observation"]))
    chat = json.loads(command("export --env change --split train --min-score 0.9 --label agent=demo --format chat"))
    assert [each["role"] for each in chat["messages"]] == ["system", *["user", "assistant"] * 3]
    regraded = json.loads(command("regrade --grader audit --env change --label agent=demo --json"))
    assert (regraded["done"], regraded["failed"], regraded["skipped"], regraded["mean"]) == (1, 0, 0, 1)


def wait_for(service, http):
    for _ in range(1200):
        assert service.poll() is None, "envhost up has exited"
        try:
            if http.get("/health").status_code == 200:
                return
        except httpx.TransportError:
            pass
        time.sleep(0.1)
    raise TimeoutError("envhost up did not become healthy")


def main():
    key = command("keys create ops --admin --max-sessions 512 --data-dir data").strip()
    os.environ.update(ENVHOST_URL=URL, ENVHOST_API_KEY=key)
    env = load_environment(".")
    without_a_host(env)
    up = f"up --host 127.0.0.1 --port {PORT} --data-dir data --access keys --only --env ."
    service = subprocess.Popen([*ENVHOST, *up.split()], stdout=sys.stderr)
    try:
        with httpx.Client(base_url=URL, headers={"Authorization": f"Bearer {key}"}, timeout=90) as http:
            wait_for(service, http)
            with Client() as client:
                finished = play_resume_and_fork(client)
                batches(client)
                prompts(client)
                episodes_grades_and_runs(client, finished)
                adapters(client)
            asyncio.run(asynchronously(env))
            native_routes(http, finished)
            openenv_routes(http)
            commands(finished)
    finally:
        service.send_signal(signal.SIGINT)
        service.wait(60)
    print(envhost.__file__)


if __name__ == "__main__":
    main()
