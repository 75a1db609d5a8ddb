"""Random sequences of operations through two gateways, against a model that is a dictionary of lists."""

import random
from dataclasses import dataclass, field

import pytest

from harness.calls import Native, new_id, ok, refused
from harness.service import MOODY, Service

GOAL = 12


@dataclass
class Modelled:
    episode_id: str
    adds: list = field(default_factory=list)
    earlier: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    @property
    def over(self):
        return sum(self.adds) >= GOAL


class Machine:
    def __init__(self, service, rng):
        self.service, self.rng = service, rng
        self.urls = ["", service.second_gateway()[0]]
        self.live, self.closed = {}, []

    def session(self, session_id):
        return Native.of(self.service.http, session_id, self.rng.choice(self.urls))

    def expect(self, result, model, step):
        total = sum(model.adds[:step])
        found = (result["episode_id"], result["step"], result["observation"]["total"], result["done"])
        assert found == (model.episode_id, step, total, total >= GOAL)

    def create(self, *_):
        session_id = self.closed.pop() if self.closed and self.rng.random() < 0.5 else new_id()
        made = Native(self.service.http, url=self.rng.choice(self.urls), session_id=session_id, options={"goal": GOAL})
        self.live[session_id] = Modelled(made.first["episode_id"])

    def step(self, session, model):
        add, numbered = self.rng.randint(1, 4), self.rng.random() < 0.5
        response = session.step({"add": add}, **({"step": len(model.adds) + 1} if numbered else {}))
        if model.over:
            refused(response, 409, "episode_over")
        else:
            model.adds.append(add)
            self.expect(ok(response), model, len(model.adds))

    def retry(self, session, model):
        if model.adds:
            step = self.rng.randint(1, len(model.adds))
            self.expect(ok(session.step({"add": model.adds[step - 1]}, step=step)), model, step)
            refused(session.step({"add": 9}, step=step), 409, "conflict")
        if model.earlier:
            refused(session.step(step=1, episode_id=self.rng.choice(model.earlier)), 409, "conflict")
        if model.requests:
            operation, body, reply = self.rng.choice(model.requests)
            assert getattr(session, operation)(**body).json() == reply

    def reset(self, session, model):
        body = {"request_id": new_id(), "options": {"goal": GOAL}}
        result = ok(session.reset(**body))
        model.earlier.append(model.episode_id)
        model.requests.append(("reset", body, result))
        model.episode_id, model.adds = result["episode_id"], []

    def fork(self, session, model):
        body = {"request_id": new_id(), "step": self.rng.randint(0, len(model.adds))}
        reply = ok(session.fork(**body), 201)
        model.requests.append(("fork", body, reply))
        [result] = reply["sessions"]
        self.live[result["session_id"]] = Modelled(result["episode_id"], model.adds[: body["step"]])
        self.expect(result, self.live[result["session_id"]], body["step"])

    def close(self, session, model):
        assert session.close().status_code == 204
        del self.live[session.id]
        self.closed.append(session.id)
        refused(self.session(session.id).step(), 404, "not_found")

    def restart(self, *_):
        self.service.kill(*self.rng.sample(["gateway", "env", "redis"], self.rng.randint(1, 3)))
        self.service.wait_until_healthy()

    def run(self, count):
        weights = {self.create: 5, self.step: 50, self.retry: 20, self.reset: 8, self.fork: 6, self.close: 11}
        for number in range(1, count + 1):
            if not self.live:
                self.create()
            session_id = self.rng.choice(list(self.live))
            [operation] = self.rng.choices(list(weights), list(weights.values())) if number % 300 else [self.restart]
            operation(self.session(session_id), self.live[session_id])
        for session_id, model in self.live.items():
            self.expect(ok(self.session(session_id).latest()), model, len(model.adds))


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_service_behaves_as_the_model(tmp_path, seed):
    with Service(tmp_path, [MOODY], outage_patience_s=60) as service:
        Machine(service, random.Random(seed)).run(1000)
