"""What is stored about other people's servers. These bytes are never changed."""

import msgspec

from envhost_backends.proxy import resets
from envhost_backends.proxy.overrides import describe
from envhost_backends.proxy.registry import Registration
from envhost_store.records import Header

FORMAT_1_REGISTRATION = b"""
{"format":1,"name":"dice","token":"0a1b2c3d4e5f","source":{"url":"http://127.0.0.1:9",
"image":null,"port":null,"containers":8,"memory_mb":1024,"variables":{},
"deterministic":null,"ignore":["clock"],"rubric":"Be fair."},
"description":{"name":"dice","version":"1.0.0+12345678","schemas":{"action":{"type":"object"}},"rubric":"Be fair."},
"readme":null,"image_id":null,"seats_each":1,"found":"same"}"""
FORMAT_2_HEADER = b"""{"format":2,"episode_id":"e","owner":"local","session_id":"s","created_at":1.0,"env":"deck",
"env_version":"1","task":null,"split":"train","seed":0,"options":{},
"earlier_resets":[[[null,"train",5,{}],3,1],[["easy","test",9,{"jump":2}],1,0]]}"""


def test_a_released_registration_keeps_its_version_and_its_one_replay_is_no_proof():
    registration = msgspec.json.decode(FORMAT_1_REGISTRATION, type=Registration)
    description = describe(registration)
    assert (description.version, description.rubric) == ("1.0.0+12345678", "Be fair.")
    assert (registration.source.urls, registration.replays) == (["http://127.0.0.1:9"], "unknown")


def test_the_earlier_resets_of_a_header():
    specs = resets.specs_of(msgspec.json.decode(FORMAT_2_HEADER, type=Header).earlier_resets)
    assert [(each.task, each.seed, bytes(each.options)) for each in specs] == [
        *((None, seed, b"{}") for seed in (5, 6, 7)),
        ("easy", 9, b'{"jump":2}'),
    ]
