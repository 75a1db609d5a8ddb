"""What the record of a run keeps, hides and leaves behind."""

import pytest
from msgspec import Raw

from envhost.runs.played import Played
from envhost.runs.reasons import count_reasons
from envhost.runs.secrets import without_secrets
from envhost_agents.evaluation import ModelSettings, evaluate
from envhost_store.archive.entries import Run
from envhost_worker.runs.folder import claim_folder
from tests.evaluation.conftest import asking, in_turn


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("http://ada:hunter2@host/v1", "http://[secret]@host/v1"),
        ("http://ada:h/u#n@ter@host:80/v1", "http://[secret]@host:80/v1"),
        ("cannot reach https://hunter2@host, twice", "cannot reach https://[secret]@host, twice"),
        ("http://a:b@one,http://c:d@two", "http://[secret]@one,http://[secret]@two"),
        ("https://host/rows?page=2&API-Key=hunter2&b=1", "https://host/rows?page=2&API-Key=[secret]&b=1"),
        ("http://host:8000/user/ada@example.org/v1", None),
        ("http://[::1]:8000/user/ada@example.org", None),
        ("https://host/board?keyword=ada", None),
    ],
)
def test_credentials_in_urls_are_hidden_but_not_in_an_environments_options(text, shown):
    record = {"deep": [{"url": text}], "options": {"file": text}}
    assert without_secrets(record) == {"deep": [{"url": shown or text}], "options": {"file": text}}


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://ada:hunter two@host/v1", "http://[secret]@host/v1"),
        ("ada:hunter2@host/v1", "[secret]@host/v1"),
        ("http://host/v1?k=hunter2", "http://host/v1?[secret]"),
    ],
)
def test_a_models_url_with_a_secret_is_hidden_and_refused(url, shown):
    assert without_secrets({"base_url": url}) == {"base_url": shown}
    for each in (url, shown):
        with pytest.raises(ValueError, match="no password and no query"):
            ModelSettings(name="m", base_url=each)


def test_reasons_that_differ_in_an_id_are_counted_together_but_not_those_that_differ_in_a_status():
    texts = ["answered 500: req_a1", "answered 503: req_b2", "answered 503: req_c3"]
    episodes = [
        Played(index=0, task=None, seed=0, status="failed", reason=text, episode_id=text[-2:]) for text in texts
    ]
    counted = [(each.text, each.count, each.examples) for each in count_reasons(episodes)]
    assert counted == [(texts[1], 2, ["b2", "c3"]), (texts[0], 1, ["a1"])]


async def test_a_run_that_is_resumed_from_the_gateway_keeps_the_reasons_of_its_forfeits(client, model):
    model.answer, settings = in_turn("Lovely weather.", 503), asking(model, repairs=0, retries=0)
    first = await evaluate(client, settings, run_id="reasons", concurrency=1)
    assert [(each.ending, each.count) for each in first.reasons] == [("forfeited", 1), ("failed", 1)]
    assert (await evaluate(client, settings, run_id="reasons")).reasons == first.reasons[:1]


async def test_a_new_run_goes_on_with_no_episode_of_a_deleted_one(host, client, model):
    await evaluate(client, asking(model, 50), run_id="again", concurrency=1, should_stop=lambda: bool(model.requests))
    assert host.http.delete("/v1/runs/again").status_code == 204
    assert [each async for each in client.sessions(labels={"run": "again"})] == []
    asked = len(model.requests)
    report = await evaluate(client, asking(model), run_id="again")
    assert (report.episodes, len(model.requests) - asked) == (2, 6)


def test_a_new_run_does_not_find_the_checkpoint_of_a_deleted_one(tmp_path):
    def has_checkpoint(created_at, is_first_try):
        run = Run("name", "local", "grpo", "env", "running", Raw(), Raw(), created_at, created_at)
        return (claim_folder(tmp_path, run, is_first_try) / "checkpoint").exists()

    (checkpoint := tmp_path / "runs/name/checkpoint").parent.mkdir(parents=True)
    checkpoint.touch()
    assert has_checkpoint(1.5, is_first_try=False), "a folder of the first release is resumed"
    assert has_checkpoint(1.5, is_first_try=False)
    assert not has_checkpoint(2.5, is_first_try=False)
    assert len(list(tmp_path.glob("runs/name.deleted-*/checkpoint"))) == 1
    checkpoint.touch()
    checkpoint.with_name(".created_at").unlink()
    assert not has_checkpoint(3.5, is_first_try=True)
