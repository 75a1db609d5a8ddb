import pytest

from envhost import Client
from envhost.traces import Call
from envhost_agents.training import Settings, TrainingError
from envhost_agents.training.runner import EpisodeRunner
from envhost_agents.training.sample import Sample
from tests.traces.calls import said

pytestmark = pytest.mark.slow


def test_a_refused_trace_is_not_charged_to_the_model_as_a_bad_action(service):
    with Client(service.url) as client, client.create("counter") as session:
        runner = EpisodeRunner(client, client.env("counter"), Settings(trainer="grpo", env="counter"), "run", bool)
        assert runner.step([(session, Sample((), (), "", {"inc": "many"}, Call([], said("x"))))])[0].result is None
        with pytest.raises(TrainingError, match=r"refuses a trace.*over the limit"):
            runner.step([(session, Sample((), (), "", {"inc": 1}, Call([], said("x" * (12 << 20)))))])
