"""The record of the resets that came before an episode."""

import functools

from hypothesis import given, settings, strategies
from msgspec import Raw

from envhost import wire
from envhost_backends.proxy import resets
from envhost_store.records import Header, Resets


def spec(seed, options=b"{}"):
    return wire.Spec(None, "train", seed, Raw(options))


def header(seed, earlier, options=b"{}"):
    names = dict.fromkeys(("episode_id", "owner", "session_id", "env", "env_version"), "x")
    return Header(
        **names, created_at=0, task=None, split="train", seed=seed, options=Raw(options), earlier_resets=earlier
    )


@settings(derandomize=True)
@given(
    strategies.lists(strategies.builds(spec, strategies.integers(0, 3), strategies.sampled_from([b"{}", b'{"a":1}'])))
)
def test_the_runs_give_back_every_reset(specs):
    assert list(resets.specs_of(functools.reduce(resets.extended, specs, []))) == specs


def test_rising_seeds_and_one_seed_are_a_run_each():
    specs = [*map(spec, range(500)), *[spec(7)] * 500]
    assert functools.reduce(resets.extended, specs, []) == [Resets(spec(0), 500, 1), Resets(spec(7), 500, 0)]


def test_past_a_limit_the_server_starts_over_and_the_log_says_so(caplog):
    assert resets.up_to(header(0, [Resets(spec(0), 99_999)])) == [Resets(spec(0), 100_000)]
    assert not caplog.text
    assert resets.up_to(header(0, [Resets(spec(0), 100_000)])) == []
    assert resets.up_to(header(0, [], b'{"map":"%b"}' % (b"x" * 65_536))) == []
    assert caplog.text.count("starts over") == 2
