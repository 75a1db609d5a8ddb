from msgspec import Raw

from envhost import wire
from envhost.server.host import Host
from harness.moody import Moody


def test_a_slow_step_is_answered_before_the_next_is_taken():
    host, spec = Host(Moody()), wire.Spec("add", "train", 1, wire.EMPTY)
    state = host.answer(wire.ResetRequest(spec)).turn.state
    answer = host.answer(wire.StepRequest(Raw(wire.encode(spec)), state, Raw(b'{"seconds":0.02}'), 1, [wire.EMPTY]))
    assert [turn.reward for turn in answer.turns] == [1]
