import pytest

from envhost.config import MAX_BYTES, ConfigError, load_config

MODEL = '[models.judge]\nurl = "http://127.0.0.1:8080/v1"\nmodel = "m"\n'


def load(tmp_path, text):
    (path := tmp_path / "envhost.toml").write_bytes(text.encode())
    return load_config(path)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert load(tmp_path, "\ufeff" + MODEL.replace("\n", "\r\n")) == load(tmp_path, MODEL)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MODEL + 'api_key = "sk-hidden"', "models.judge.api_key: there is no such setting"),
        (MODEL + 'api_key_env = "sk-hidden"', "write the name of a variable"),
        (MODEL.replace("//", "//me:hidden@"), "no user, password or query"),
        (MODEL.replace("http://", ""), "write a base URL"),
        (MODEL + 'envs = "desk"', "models.judge.envs: Input should be a valid list"),
        *((f"[envs.chess]\nscore = {each}", "as in [-1, 1]; both must") for each in ('"hidden"', '["0", "1"]', "1")),
        ("[envs.desk]\nstep_deadline_s = 3601", "less than or equal to 3600"),
        ("[models.judge]\nmodel = m", "is not TOML in UTF-8: Invalid value (at line 2"),
    ],
)
def test_a_mistake_is_named_and_no_value_is_shown(tmp_path, text, cause):
    with pytest.raises(ConfigError) as caught:
        load(tmp_path, text)
    assert cause in str(caught.value)
    assert "hidden" not in str(caught.value)


def test_the_size_of_the_file(tmp_path):
    assert load(tmp_path, "#" * MAX_BYTES).models == {}
    with pytest.raises(ConfigError, match="over the limit of 1,048,576 bytes"):
        load(tmp_path, "#" * (MAX_BYTES + 1))
