import json
import shlex

import pytest

from envhost.traces import read_conversations
from envhost_agents.evaluation.prompt import system_prompt
from tests.adapters.served import earned, journalled
from tests.adapters.trainers import follow_script, in_verifiers, said, with_verifiers
from tests.evaluation.fake_model import FakeModel
from tests.manual.blocks import changed, find

pytestmark = pytest.mark.slow

ONE = '{"add": 1}'


def test_the_manuals_command_gets_the_journals_rewards_through_a_kill(mortal, tmp_path):
    def answer(request):
        if len(model.requests) == 5:
            mortal.kill_and_restart()
        return said(json.dumps({"add": 1 + json.loads(request["messages"][-1]["content"])["luck"] % 400}))

    kills, (example,) = mortal.kills, find("docs/guides/training/adapters.md", "sh", "vf-eval")
    with FakeModel(answer) as model:
        swaps = ("aegis", "moody"), ("triage", "add"), ("http://127.0.0.1:8080/v1", model.url), ("-n 100", "-n 6")
        command = shlex.split(changed(example.text, *swaps).replace("\\\n", ""))
        more = ["--env.taskset.url", mortal.url, "--env.agent.max-turns", 5, "--no-rich"]
        with_verifiers(*command, *more, folder=tmp_path)
    lines = [*map(json.loads, next(tmp_path.rglob("traces.jsonl")).read_text().splitlines())]
    traces = [line["traces"][0] for line in lines]
    episodes = journalled(mortal.url, lines[0]["run"]["id"], 6)
    given = {trace["info"]["episode_id"]: trace["rewards"]["envhost"]["score"] for trace in traces}
    assert given == {episode_id: earned(episode) for episode_id, episode in episodes.items()}
    assert {each.status for each in episodes.values()} == {"finished", "abandoned"} and mortal.kills == kills + 1
    for episode in episodes.values():
        [conversation] = read_conversations(episode.traces)
        assert conversation.messages[:-1] in [request["messages"] for request in model.requests]


def test_a_failure_is_no_reward_and_many_stop_the_run(full_service, client, tmp_path):
    def answer(request):
        told.add(request["messages"][0]["content"])
        client.close_sessions(labels={"run": "lost"})
        return follow_script(request)

    told, moody = set(), {"env": "moody", "url": full_service.url}
    jobs = [(moody | {"run": "lost"}, [(0, [ONE])] * 20, {}), (moody | {"run": "no model"}, [(0, [ONE, 403])] * 20, {})]
    lost, refused = in_verifiers(jobs, tmp_path, answer)
    assert told == {system_prompt(client.env("moody"))}
    for (*failed, last), cause in ((lost, "not_found"), (refused, "403")):
        assert [(each["ok"], each["rewards"], cause in each["errors"][0]) for each in failed] == [
            (False, [], True)
        ] * 11
        assert last["raised"].startswith("11 of the last 11 rollouts of moody failed") and cause in last["raised"]
    assert len(journalled(full_service.url, "no model", 11)) == 11
