"""`envhost export --format sft`, `rl` and `dpo`."""

import json

from envhost.traces import Call, Recorder, read_calls
from tests.exports.playing import SYSTEM, TOOLS, Player, tokens_of


def of(lines, player):
    return [line for line in lines if line["episode_id"] == player.id]


def test_sft_has_the_conversations_as_they_were_and_counts_what_has_no_trace(batch):
    whole, cut = Player(batch.session()).play(1, 3), Player(batch.session(), window=2).play(1, 1, 2)
    for _ in range(2):
        batch.session().step({"add": 4})
    choices = Recorder()
    for choice in range(2):
        choices.record(Call([SYSTEM], {"role": "assistant", "content": f"{choice}"}, details={"choice": choice}))
    batch.session().step({"add": 4}, trace=choices)
    lines, said = batch.export("sft")
    [line] = of(lines, whole)
    assert (line["messages"], line["tools"], line["replies"]) == (whole.messages[:-1], TOOLS, [2, 4])
    assert [(each["messages"], each["replies"]) for each in of(lines, cut)] == [
        ([*call.messages, call.reply], [len(call.messages)]) for call in cut.calls
    ]
    assert "left out 2 episodes: no trace" in said and "exported 4 conversations" in said
    assert "left out 1 episode: a call had several choices" in said


def test_the_command_says_that_abandoned_episodes_and_a_wrong_name_give_no_lines(batch):
    whole = Player(batch.session()).play(1, 3)
    assert "abandoned" not in batch.export("sft")[1]
    Player(batch.session()).play(1)
    lines, said = batch.export("sft")
    assert lines == of(lines, whole) != [] and "only with --status abandoned" in said
    assert "hosts no 'mody'" in batch.export("sft", "--env", "mody")[1]
    assert "their own environment's run" in batch.service.command("export", "--label", "run=suite-0").stderr


def test_a_trajectory_holds_its_traces(batch):
    player = Player(batch.session()).play(1, 3)
    [line], _ = batch.export("trajectories")
    assert list(read_calls([json.loads(step["trace"]) for step in line["steps"]])) == player.calls


def test_rl_masks_only_what_each_episode_sampled_itself(batch):
    parent, twin = Player(batch.session()).play(1), Player(batch.session()).play(5)
    forks = [parent.fork().play(add) for add in (3, 4)]
    parent.play(6)
    other, untokenised = Player(batch.session(seed=1)).play(4), Player(batch.session()).play(1)
    untokenised.tokens = False
    untokenised.play(3)
    lines, said = batch.export("rl")
    [own], [forked], [sibling], [same], [different] = (of(lines, each) for each in (parent, *forks, twin, other))
    assert own["token_ids"] == tokens_of(parent.messages[:-1])
    assert (own["loss_mask"], own["logprobs"][4:]) == ([0, 0, 0, 0, 1, 1, 0, 0, 1, 1], [-0.5, -1, 0, 0, -0.5, -6])
    assert (own["rewards"], own["reward"], own["reply_steps"], own["policy_versions"]) == ([1, 6], 7, [1, 2], ["3"] * 2)
    assert (forked["loss_mask"], forked["logprobs"][4:]) == ([0] * 8 + [1, 1], [0, 0, 0, 0, -0.5, -3])
    assert own["group"] == same["group"] and forked["group"] == sibling["group"]
    assert len({own["group"], forked["group"], different["group"]}) == 3
    assert len(lines) == 5 and "left out 1 episode: a reply in the trace has no token ids" in said


def test_dpo_pairs_the_best_and_the_worst_of_a_scenario_from_where_they_part(batch):
    worst, _, best = (Player(batch.session()).play(1, *adds) for adds in ((2, 1), (4,), (9,)))
    Player(batch.session(), [SYSTEM, {"role": "user", "content": "Another prompt."}]).play(50)
    for _ in range(2):
        Player(batch.session(seed=1)).play(4)
    [line], said = batch.export("dpo")
    assert (line["prompt"], line["tools"]) == (best.messages[:4], TOOLS)
    assert (line["chosen"], line["rejected"]) == (best.messages[4:5], worst.messages[4:7])
    assert (line["chosen_episode_id"], line["rejected_reward"]) == (best.id, 4)
    assert "no pair from 2 groups" in said and "exported 1 pair" in said


def test_dpo_pairs_forks_with_each_other_and_with_their_parent(batch):
    parent = Player(batch.session(goal=10)).play(1)
    low, high = (parent.fork().play(add) for add in (2, 3))
    parent.play(1)
    better = parent.fork().play(20)
    parent.play(8)
    lines, _ = batch.export("dpo", "--status", "finished", "--status", "abandoned")
    assert {line["group"]: (line["chosen_episode_id"], line["rejected_episode_id"]) for line in lines} == {
        f"{parent.id}@1": (high.id, low.id),
        f"{parent.id}@2": (better.id, parent.id),
    }
    assert [line["prompt"] for line in lines] == [parent.messages[:6], parent.messages[:4]]
