import statistics
from dataclasses import replace

import pytest

from envhost.description import Description
from tests.training.tiny import save_tiny_model

pytestmark = pytest.mark.slow
TEXTS = ["The lamp is red", "\nA longer text, which starts on a new line", "x y"]


def moved(settings):
    """A model whose adapter is no longer zero."""
    import torch

    from envhost_agents.training.model import load_model

    model = load_model(settings)
    for weight in model.adapter().values():
        torch.nn.init.normal_(weight, std=0.2)
    return model


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("llama", {"layers": 1}),
        ("llama", {"layers": 0}),
        ("qwen2", {"adapt": "head", "depth": 2}),
        ("qwen2", {"layers": 2}),
        ("qwen3", {"layers": 2}),
    ],
)
def test_reading_only_what_is_new_changes_no_logit_and_no_gradient(settings, tmp_path, kind, fields):
    import torch

    from envhost_agents.training.forward import Forward, SharedPrefixForward, forward_for

    model = moved(settings(model=save_tiny_model(tmp_path, kind=kind), **fields))
    prompts, replies = [model.prompt("Press it.", text) for text in TEXTS], [(9,), (7, 8, 9), (5, 6), (4,) * 5]
    fast = forward_for(model, "Press it.")
    assert isinstance(fast, SharedPrefixForward) and fast._fits(prompts)
    fast.next_logits(prompts[1:2])
    found = []
    for way in (fast, Forward(model)):
        with torch.no_grad(), model.network.disable_adapter():
            untrained = way.next_logits(prompts)
        trained, written = way.next_logits(prompts), way.reply_logits([*prompts, prompts[0]], replies)
        gradients = torch.autograd.grad(trained[:, 9].sum() + written[:, 7].sum(), list(model.adapter().values()))
        found.append([trained, untrained, written, *gradients])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)
    assert not trained.allclose(untrained, atol=1e-2)


def test_bfloat16_only_rounds(settings):
    import torch

    exact, rounded = (moved(settings(bfloat16=bfloat16)) for bfloat16 in (False, True))
    logits = [model.logits(model.prompt("Press it.", TEXTS[1]), 5) for model in (exact, rounded)]
    torch.testing.assert_close(*logits, atol=0.05, rtol=0)
    assert not torch.equal(*logits) and {each.dtype for each in rounded.adapter().values()} == {torch.float32}


@pytest.mark.parametrize(("most", "parts"), [(0, [[1], [3], [2], [9], [1]]), (9, [[1, 3, 2], [9], [1]])])
def test_parts_keep_to_their_size_with_their_padding(most, parts):
    from envhost_agents.training.forward import micro_batches

    assert list(micro_batches([1, 3, 2, 9, 1], int, most)) == parts


def test_choices_that_start_alike_get_letters_on_any_model(settings, tmp_path):
    from envhost_agents.training.choice_policy import ChoicePolicy

    model = moved(settings(model=save_tiny_model(tmp_path, kind="gpt2", chat_template=None)))
    env = Description(name="toy", version="1", choices={"go left": {"to": -1}, "go right": {"to": 1}})
    (samples,) = ChoicePolicy(model, env, temperature=50).sample(["Where?"], 40)
    assert "A for go left, B for go right" in model.tokenizer.decode(samples[0].prompt)
    assert {(model.tokenizer.decode(each.reply), each.action["to"]) for each in samples} == {("A", -1), ("B", 1)}


def test_a_written_reply_is_scored_as_the_model_would_score_it(settings):
    import torch

    from envhost_agents.training.text_policy import TextPolicy

    model = moved(settings())
    writer = TextPolicy(model, "Write.", settings(), lambda reply: None)
    assert [each.reply for each in writer.best(TEXTS)] == [writer.best([text])[0].reply for text in TEXTS]
    samples = [sample for group in writer.sample(TEXTS, 2) for sample in group]
    (scored,) = writer.score([*samples, replace(samples[0]), replace(samples[1], reply=samples[1].reply[:2])])
    assert len(scored.samples) == 8 and scored.kl_N.min() > 0
    for sample, log_prob in zip(scored.samples, scored.log_prob_N.tolist(), strict=True):
        ids, labels = ([*start, *sample.reply] for start in (sample.prompt, [-100] * len(sample.prompt)))
        loss = model.network(input_ids=torch.tensor([ids]), labels=torch.tensor([labels])).loss
        assert log_prob == pytest.approx(-loss.item(), abs=1e-4)
        assert log_prob == pytest.approx(statistics.fmean(sample.call.logprobs[: len(sample.reply)]), abs=1e-4)


def test_a_chat_models_reply_that_is_cut_off_is_not_played(settings):
    from envhost_agents.training.text_policy import TextPolicy

    model = moved(settings())
    writer = TextPolicy(model, "Write.", settings(max_tokens=1), lambda reply: {"text": reply})
    (cut,) = writer.best(["x"])
    assert (cut.action, cut.call.details) == (None, {"finish_reason": "length"})
    model.network.generation_config.eos_token_id = cut.reply[0]
    (ended,) = TextPolicy(model, "Write.", settings(max_tokens=1), lambda reply: {"text": reply}).best(["x"])
    assert ended.action == {"text": cut.text}
    model.tokenizer.chat_template = None
    assert writer.best(["x"])[0].action is not None


@pytest.mark.parametrize(
    ("rewards", "scale", "expected"),
    [
        ([1, 1, -5, -5], "none", [3, 3, -3, -3]),
        ([1, 1, -5, -5], "std", [1, 1, -1, -1]),
        ([1, 1, -1, -1], "std", [1, 1, -1, -1]),
        ([0.3, 0.1 + 0.2, 0.3], "std", [0, 0, 0]),
        ([2], "std", [0]),
        ([], "std", []),
    ],
)
def test_advantages(rewards, scale, expected):
    from envhost_agents.training.grpo import advantages

    assert list(advantages(dict(enumerate(rewards)), scale).values()) == expected


def test_whitening_gives_a_constant_and_unit_components_and_blows_up_no_rounding():
    import torch

    from envhost_agents.training.head import whitening

    torch.manual_seed(0)
    states = 50 + torch.randn(64, 3) @ torch.randn(3, 32)
    seen = states @ whitening(states, 6).T
    torch.testing.assert_close(seen.T @ seen / 64, torch.diag(torch.tensor([1.0, 1, 1, 1, 0, 0])), atol=0.02, rtol=0)
