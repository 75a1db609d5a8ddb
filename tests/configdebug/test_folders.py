"""Tasks that draw their files from a user's folder."""

import pytest

from envhost import DatasetError, InvalidOptions, play
from envhost.checker import check_environment
from envhost_configdebug import ConfigDebug, folder_tasks
from envhost_configdebug.generation import folders
from tests.support.configdebug import FORMATS, generated

NAMES = {
    "json": "app/settings.json",
    "yaml": "config/app.yml",
    "dockerfile": "docker/api.Dockerfile",
    "compose": "deploy/stack.yaml",
    "kubernetes": "k8s/web.yaml",
    "github-actions": ".github/workflows/ci.yml",
    "nginx": "proxy/site.conf",
}


def write(folder, files, encoding="utf-8"):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding=encoding)
    return folder


def environment(folder):
    class Ours(ConfigDebug):
        name = "ours"
        tasks = folder_tasks(folder)

    return Ours()


def paths(task, split):
    return {row["path"] for row in task.dataset.rows(split)}


def compose_files(numbers):
    return {f"team{number}/compose.yaml": generated("compose", number)[0].text for number in numbers}


def test_each_file_goes_to_the_task_of_its_type_and_can_be_played(tmp_path):
    env = environment(write(tmp_path, {name: generated(file_type, 2)[0].text for file_type, name in NAMES.items()}))
    assert [task.id for task in env.tasks] == [each.task_id for each in FORMATS.values()]
    for task in env.tasks:
        [split] = [name for name, size in task.dataset.sizes.items() if size]
        assert paths(task, split) == {NAMES[task.details["file_type"]]}
        rollout = play(env, env.oracle(), task.id, split=split)
        assert (rollout.first_observation.difficulty, rollout.score) == ("expert", 0.99)


def test_a_file_is_in_one_split_and_stays_there_when_others_are_added(tmp_path):
    [before] = folder_tasks(write(tmp_path, compose_files(range(20))))
    [after] = folder_tasks(write(tmp_path, compose_files(range(20, 30))))
    assert paths(after, "test") and not paths(after, "test") & paths(after, "train")
    assert all(paths(before, split) <= paths(after, split) for split in after.dataset.sizes)
    assert sum(after.dataset.sizes.values()) == 30 * folders.VARIANTS


def test_a_files_seeds_give_it_other_faults_at_the_difficulty_asked_for(tmp_path):
    env = environment(write(tmp_path, {"compose.yaml": generated("compose", 2)[0].text}))
    [split] = [name for name, size in env.tasks[0].dataset.sizes.items() if size]
    seen = [play(env, env.oracle(), split=split, seed=seed, options={"difficulty": "medium"}) for seed in range(4)]
    assert len({each.first_observation.broken_config for each in seen}) == 4
    assert {each.first_observation.num_bugs for each in seen} == {2}
    with pytest.raises(InvalidOptions, match="the folder has no nginx file"):
        play(env, env.oracle(), options={"file_type": "nginx"})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_windows_saves_it_gives_the_same_rows(tmp_path, encoding):
    text = "# Le café est déjà prêt\n" + generated("compose", 2)[0].text
    [clean] = folder_tasks(write(tmp_path / "clean", {"compose.yaml": text}))
    [saved] = folder_tasks(write(tmp_path / "saved", {"compose.yaml": text.replace("\n", "\r\n")}, encoding))
    assert saved.dataset.digest == clean.dataset.digest


def test_copies_and_other_peoples_files_are_passed_over_and_an_unusable_file_is_named(tmp_path, caplog):
    text = generated("compose", 2)[0].text
    files = {"a/compose.yaml": text, "b/compose.yaml": text, "node_modules/x/package.json": '{"name": "x", "n": 1}'}
    files |= {"broken.json": '{"a": ', "huge.json": f'["{"x" * 300_000}"]', "redis.conf": "port 6379\n"}
    [task] = folder_tasks(write(tmp_path, files))
    assert sum(task.dataset.sizes.values()) == folders.VARIANTS
    assert [each.partition(" is left out")[0] for each in caplog.messages] == [
        str(tmp_path / name) for name in ("broken.json", "huge.json")
    ]


def test_an_empty_file_is_left_out_and_a_name_may_be_in_any_encoding(tmp_path, caplog):
    [task] = folder_tasks(write(tmp_path, {"Dockerfile": "", "values.yaml": "", "caf\udce9.json": '{"port": 80}'}))
    assert {path for split in task.dataset.sizes for path in paths(task, split)} == {"caf?.json"}
    assert len(caplog.messages) == 2


def test_a_folder_that_cannot_be_used_is_refused_with_the_cause(tmp_path, monkeypatch):
    with pytest.raises(DatasetError, match="is not a folder"):
        folder_tasks(tmp_path / "missing")
    with pytest.raises(DatasetError, match="has no usable file"):
        folder_tasks(tmp_path)
    monkeypatch.setattr(folders, "MAX_FILES", 2)
    with pytest.raises(DatasetError, match="more than 2 files"):
        folder_tasks(write(tmp_path, compose_files(range(3))))


def test_a_folders_environment_does_not_describe_an_episode_of_seven_files(tmp_path):
    assert "seven" in ConfigDebug.description
    assert "seven" not in environment(write(tmp_path, compose_files(range(1)))).description


@pytest.mark.slow
def test_the_checker_passes_it(tmp_path, monkeypatch):
    write(tmp_path / "configs", compose_files(range(20)))
    source = """from pathlib import Path
from envhost_configdebug import ConfigDebug, folder_tasks

class OurConfigs(ConfigDebug):
    name = "our-configs"
    tasks = folder_tasks(Path(__file__).with_name("configs"))
"""
    monkeypatch.chdir(write(tmp_path, {"our_configs.py": source}))
    assert check_environment("our_configs:OurConfigs", episodes=1).failures == []
