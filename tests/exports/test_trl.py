"""TRL's trainers take a step on an export as it is."""

import json
import math
from importlib.resources import files

import pytest

from tests.exports.playing import Player
from tests.training.tiny import tiny_model

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("form", "kind"), [("sft", "SFT"), ("dpo", "DPO")])
def test_a_step(batch, tmp_path, form, kind):
    import copy

    import trl
    from datasets import load_dataset

    for seed, adds in enumerate([(1, 3), (1, 5), (2, 2), (7,)]):
        Player(batch.session(seed=seed // 2)).play(*adds)
    for reply in ("Four.", "Nine."):
        messages = [{"role": "user", "content": "Add."}, {"role": "assistant", "content": reply}]
        batch.session(seed=9).step({"add": 4 if reply == "Four." else 9}, trace={"messages": messages})
    lines, _ = batch.export(form, "--out", path := tmp_path / "export.jsonl")
    rows = load_dataset("json", data_files=str(path), split="train", cache_dir=str(tmp_path / "cache"))
    assert len(rows) == {"sft": 6, "dpo": 3}[form] and not lines

    model, words = tiny_model((files("trl") / "chat_templates/qwen2_5.jinja").read_text())
    before = copy.deepcopy(model)
    sizes = {"per_device_train_batch_size": len(rows), "max_steps": 1, "logging_steps": 1, "learning_rate": 1e-3}
    config = getattr(trl, f"{kind}Config")(tmp_path, **sizes, use_cpu=True, bf16=False, report_to=[])
    reference = {"ref_model": before} if form == "dpo" else {}
    trainer = getattr(trl, f"{kind}Trainer")(
        model, **reference, args=config, train_dataset=rows, processing_class=words
    )
    trainer.train()

    logged = trainer.state.log_history[0]
    assert math.isfinite(logged["loss"]) and not before.lm_head.weight.equal(model.lm_head.weight)
    last, first = json.loads(path.read_text().splitlines()[-1]), trainer.train_dataset[-1]
    seen = words.decode(first["input_ids"] if form == "sft" else first["prompt_ids"] + first["chosen_ids"])
    assert '"description": "Add."' in seen and (last.get("messages") or last["chosen"])[-1]["content"] in seen
