"""What survives being stored, squashed and restored on another service."""

import random
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from envhost.shell.messages import Read, Take, Write
from envhost_sandbox.workspace import SQUASH_ABOVE
from envhost_store.blobs.snapshots import Snapshot, load_snapshot, save_snapshot
from tests.sandbox.support import blob_sizes, until

pytestmark = pytest.mark.slow

LISTING = """export LC_ALL=C
find . -mindepth 1 -printf '%p %y %m %l ' \\( -type f ! -newermt @1000000000 -printf '%T@' -o -true \\) \\
  -printf '\\n' | sort
find . -type f -exec cksum {} + | sort"""


def squash(service, snapshot):
    """Add layers until those that the snapshot has are merged."""
    first = load_snapshot(service.blobs, snapshot).layers[0]
    for number in range(SQUASH_ABOVE):
        snapshot = service.apply(snapshot, Write({"/tmp/padding": bytes(20_000 + number)})).snapshot
    assert first not in load_snapshot(service.blobs, snapshot).layers
    return snapshot


def test_every_kind_of_change_survives_on_another_service(sandbox, other):
    start = sandbox.run("mkdir -p old/in remade; echo 1 | tee a deleted old/in/x remade/x to_folder to_socket")
    done = sandbox.run(
        "rm -r deleted remade to_folder to_socket /etc/group; mkdir remade to_folder closed; mv old new; "
        "echo 2 > .wh.a; "
        "touch .wh..wh..opq $'odd\\xff\\n'; ln -s /no/where soft; echo 3 > closed/one; ln closed/one closed/two; "
        "touch -d @1234567890.123456789 a new; chmod 0 closed/one closed; mkfifo fifo; truncate -s 99999 sparse; "
        "python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"to_socket\")'",
        start.snapshot,
    )
    assert (done.output, done.exit_code) == ("", 0)
    check = (
        "LC_ALL=C ls -Ab . remade | xargs -d '\\n'; cat a .wh.a new/in/x closed/two; readlink soft; "
        "ls /etc/group 2>&-; "
        "stat -c '%a %h' closed/one; stat -c %a closed; stat -c %.9Y a new; stat -c %F fifo to_folder; wc -c < sparse"
    )
    for snapshot in (done.snapshot, squash(sandbox, done.snapshot)):
        assert other.run(check, snapshot).output.splitlines() == [
            r".: .wh..wh..opq .wh.a a closed fifo new odd\377\n remade soft sparse to_folder  remade:",
            *("1", "2", "1", "3", "/no/where", "0 2", "0", "1234567890.123456789", "1234567890.123456789"),
            *("fifo", "directory", "99999"),
        ]


def test_a_layer_as_it_was_first_stored_still_opens(sandbox):
    def entry(name, kind, mode=0, content=b"", link="", **headers):
        info = tarfile.TarInfo(name)
        info.type, info.mode, info.size, info.linkname, info.pax_headers = kind, mode, len(content), link, headers
        return info.tobuf(tarfile.PAX_FORMAT) + content + bytes(-len(content) % 512)

    layer = entry("etc", b"5", 0o755, **{"ENVHOST.opaque": "y"}) + entry("etc/.wh.a", b"0", 0o640, b"x", mtime="1.5")
    layer += entry("etc/b", b"1", link="etc/.wh.a") + entry("home", b"3") + bytes(1024)
    snapshot = save_snapshot(sandbox.blobs, Snapshot(layers=(sandbox.blobs.put(layer),)))
    done = sandbox.run("LC_ALL=C ls -A /etc; stat -c '%a %h %.1Y' /etc/b; ls -d /home 2>&-", snapshot)
    assert done.output == ".wh.a\nb\n640 2 1.5\n"


def test_a_deep_tree_survives_and_is_evicted(other):
    deep = other.run(f"mkdir -p {'d/' * 1100}; echo bottom > {'d/' * 1100}file").snapshot
    assert other.apply(deep, Read("d/" * 1100 + "file")).content == b"bottom\n"
    (layer,) = load_snapshot(other.blobs, deep).layers
    until(lambda: other.run("date +%N > file") and not list(other.folder.glob(f"sandbox-cache/layers/*{layer}")))


def random_command(rng):
    one, two = ("/".join(rng.choices(["a", "b", ".wh.a"], k=rng.randint(1, 3))) for _ in range(2))
    return rng.choice(
        [
            *[f"mkdir -p {one}", f"rm -rf {one}; mkdir -p {one}", f"echo {rng.random()} >> {one}"] * 2,
            f"rm -rf {one}",
            f"rm -rf {one}; seq {rng.choice([1, 10, 30_000])} > {one}",
            f"[ -e {one} ] && rm -rf {two} && mv -T {one} {two}",
            f"rm -rf {one}; ln -sT {rng.choice(['a', 'nowhere'])} {one}",
            f"chmod {rng.choice([700, 755, 711])} {one}",
            f"touch -c -d @{rng.randrange(10**8)}.{rng.randrange(10**9)} {one}",
        ]
    )


@pytest.mark.parametrize("seed", range(2))
def test_random_operations_give_what_they_give_in_a_plain_folder(sandbox, other, tmp_path, seed):
    def plain(command):
        command = f"umask 022; {command}"
        return subprocess.run(["bash", "-c", command], cwd=tmp_path / "now", capture_output=True, text=True).stdout

    (tmp_path / "now").mkdir()
    rng, snapshot, saved = random.Random(seed), None, []
    for step in range(60):
        service = rng.choice([sandbox, other])
        if saved and rng.random() < 0.1:
            (copy, source), name = rng.choice(saved), rng.choice(["a", "b"])
            snapshot = service.apply(snapshot, Take(source, [name])).snapshot
            plain(f"rm -rf {name}; cp -a {copy}/{name} .")
        else:
            command = "; ".join(random_command(rng) for _ in range(rng.randint(1, 4)))
            snapshot = service.run(command, snapshot).snapshot
            plain(command)
        if step % 5 == 4:
            assert rng.choice([sandbox, other]).run(LISTING, snapshot).output == plain(LISTING), step
            stored = load_snapshot(sandbox.blobs, snapshot)
            assert stored.used_bytes == sum(map(int, plain("find . -type f -printf '%s\\n'").split()))
            assert stored.used_files == len(plain("find .").splitlines())
            plain(f"cp -a . ../{step}")
            saved.append((tmp_path / str(step), snapshot))
    assert len(stored.layers) <= SQUASH_ABOVE + 2


def test_forks_of_a_large_workspace_copy_nothing_and_stay_apart(sandbox):
    start = sandbox.run("head -c 100M /dev/zero > large").snapshot
    before = blob_sizes(sandbox)
    with ThreadPoolExecutor(16) as pool:
        forks = list(pool.map(lambda number: sandbox.run(f"echo {number} >> mine", start).snapshot, range(16)))
    assert [sandbox.apply(each, Read("mine")).content for each in forks] == [b"%d\n" % each for each in range(16)]
    snapshot = forks[0]
    for number in range(100):
        snapshot = sandbox.apply(snapshot, Write({f"small/{number}": b"x"})).snapshot
    assert sandbox.run("ls small | wc -l; wc -c < large", snapshot).output == f"100\n{100 << 20}\n"
    assert len(load_snapshot(sandbox.blobs, snapshot).layers) <= SQUASH_ABOVE + 2
    assert sum(size for path, size in blob_sizes(sandbox).items() if path not in before) < 2 << 20
