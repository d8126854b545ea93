import errno
import json
import os
import pickle
import shutil
import socket
import time
from pathlib import Path

import numpy as np
import pytest

from confrun.errors import InputError, RunError
from confrun.keys import FORMAT
from confrun.store import checkpoints, digests, locking, manifests
from confrun.store.results import Store
from tests.processes import wait_until

OLD = {"a.tsv": "old a", "gone/b.tsv": "old b", "c.tsv": "same"}
NEW = {"a.tsv": "new a", "more/d.tsv": "new d", "c.tsv": "same"}


def publish(root, key, files, name="fit/x", say=None):
    with Store(root).locked(say) as store, store.publish(name, key, seed=3) as folder:
        for file, text in files.items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text(text)
    return store


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "manifest.json")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_result_is_current_only_for_its_key(tmp_path):
    store = publish(tmp_path, "k", OLD)
    result = pickle.loads(pickle.dumps(store.current("fit/x", "k")))
    assert contents(result.folder) == OLD
    assert (result.manifest["format"], result.manifest["seed"]) == (FORMAT, 3)
    assert result.manifest["versions"]["numpy"] == np.__version__
    assert store.current("fit/x", "other") is None
    assert store.open("fit/x").key == "k"
    assert store.names() == ["fit/x"]


@pytest.mark.parametrize("file", ["a.tsv", "gone/b.tsv", "manifest.json"])
@pytest.mark.parametrize("damage", ["delete", "truncate", "flip"])
def test_damage_is_noticed_and_mended(tmp_path, file, damage):
    store = publish(tmp_path, "k", OLD)
    path = tmp_path / "fit/x" / file
    whole = path.read_bytes()
    path.unlink()
    if damage != "delete":
        flipped = whole.replace(b"old", b"odd").replace(b'"seed": 3', b'"seed": 4')
        path.write_bytes(whole[:3] if damage == "truncate" else flipped)
    assert store.current("fit/x", "k") is None
    assert contents(publish(tmp_path, "k", OLD).current("fit/x", "k").folder) == OLD


def test_a_failed_stage_leaves_the_earlier_result(tmp_path):
    store = publish(tmp_path, "old", OLD)
    with pytest.raises(KeyboardInterrupt), store.publish("fit/x", "new") as draft:
        (draft / "a.tsv").write_text("half")
        raise KeyboardInterrupt
    assert contents(store.current("fit/x", "old").folder) == OLD
    assert not draft.exists()


def publish_and_die(root, step):
    """Publish in a child that dies, with no clean-up, before its `step`th change to the disk."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    steps = iter(range(step))

    def mortal(change):
        return lambda *a, **k: os._exit(1) if next(steps, None) is None else change(*a, **k)

    try:
        for change in ("rename", "replace", "unlink", "rmdir", "mkdir"):
            setattr(os, change, mortal(getattr(os, change)))
        publish(root, "new", NEW)
    finally:
        os._exit(0)


def test_a_kill_at_any_step_leaves_the_old_result_or_the_new(tmp_path):
    survivors, said = [], []
    for step in range(100):
        root = tmp_path / str(step)
        publish(root, "old", OLD)
        (root / "fit/x/notes.txt").write_text("mine")
        killed = publish_and_die(root, step)
        with Store(root).locked(said.append) as store:
            result = store.open("fit/x")
        assert contents(result.folder) == {"old": OLD, "new": NEW}[result.key] | {
            "notes.txt": "mine"
        }
        survivors.append(result.key)
        if not killed:
            break
    assert survivors == sorted(survivors, reverse=True)
    assert survivors.count("old") > 1 and survivors.count("new") > 5 and not killed
    assert said == []


def publish_as_earlier_release(root, key, monkeypatch):
    versions = manifests._versions() | {"confrun": "0.0.1"}
    with monkeypatch.context() as patch:
        patch.setattr(manifests, "_versions", lambda: versions)
        publish(root, key, OLD)


def test_a_kill_at_any_step_loses_no_result_of_an_earlier_release(tmp_path, monkeypatch):
    for step in range(200):
        root = tmp_path / str(step)
        publish_as_earlier_release(root, "old", monkeypatch)
        killed = publish_and_die(root, step)
        assert contents(publish(root, "new", NEW).open("fit/x").folder) == NEW
        assert contents(Store(root / "earlier/0.0.1").current("fit/x", "old").folder) == OLD
        if not killed:
            break
    assert step > 10 and not killed


def test_a_kept_result_is_never_replaced(tmp_path, monkeypatch):
    for key in ("first", "second"):
        publish_as_earlier_release(tmp_path, key, monkeypatch)
        publish(tmp_path, "new", NEW)
    assert Store(tmp_path / "earlier/0.0.1").current("fit/x", "first")
    assert Store(tmp_path / "earlier/0.0.1-2").current("fit/x", "second")


def test_users_files_in_a_result_folder_survive(tmp_path):
    mine = {"notes.txt": "mine", "gone/figure.svg": "mine too"}
    publish(tmp_path, "old", OLD)
    for file, text in mine.items():
        (tmp_path / "fit/x" / file).write_text(text)
    assert contents(publish(tmp_path, "new", NEW).current("fit/x", "new").folder) == NEW | mine


@pytest.mark.parametrize("file", ["fit/x/a.tsv", "fit/x/manifest.json", "fit/x/more", "fit"])
def test_a_users_file_in_the_way_is_refused_and_kept(tmp_path, file):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text('{"mine": 1}')
    with pytest.raises(InputError, match="did not write") as caught:
        publish(tmp_path, "new", NEW)
    assert str(tmp_path / file) in str(caught.value)
    shutil.rmtree(tmp_path / ".confrun")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / file]
    assert (tmp_path / file).read_text() == '{"mine": 1}'


def test_an_edited_result_file_is_kept_aside(tmp_path):
    publish(tmp_path, "old", OLD)
    (tmp_path / "fit/x/a.tsv").write_text("an afternoon of editing")
    said = []
    publish(tmp_path, "new", NEW, say=said.append)
    [message] = said
    assert Path(message.rpartition("kept as ")[2][:-1]).read_text() == "an afternoon of editing"


def test_results_share_a_large_file_and_each_is_replaced_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "LARGE_BYTES", 5)
    files = {"large": "0123456789", "small": "0"}
    first, second = (tmp_path / name for name in ("fit/x", "fit/y"))
    for name in ("fit/x", "fit/y"):
        publish(tmp_path, "one", files, name)
    assert [(first / file).samefile(second / file) for file in files] == [True, False]
    store = publish(tmp_path, "two", {"large": "9876543210"})
    assert store.current("fit/y", "one") and contents(second) == files
    (second / "large").write_text("damaged...")
    publish(tmp_path, "one", files, "fit/z")
    assert contents(tmp_path / "fit/z") == files


def test_the_root_itself_can_be_a_result(tmp_path):
    publish(tmp_path, "old", OLD, name=".")
    store = publish(tmp_path, "new", NEW, name=".")
    assert sorted(store.current(".", "new").files) == sorted(NEW)
    assert not (tmp_path / "gone").exists()


def test_a_copied_output_is_current_without_its_private_folder(tmp_path):
    publish(tmp_path / "here", "old", OLD)
    shutil.copytree(tmp_path / "here/fit", tmp_path / "there/fit")
    assert Store(tmp_path / "there", writable=False).current("fit/x", "old")
    assert not (tmp_path / "there/.confrun").exists()
    assert contents(publish(tmp_path / "there", "new", NEW).open("fit/x").folder) == NEW


def test_a_newer_format_is_refused_and_kept(tmp_path):
    store = publish(tmp_path, "old", OLD)
    manifest = tmp_path / "fit/x/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": FORMAT + 1}))
    for attempt in (lambda: store.current("fit/x", "old"), lambda: publish(tmp_path, "new", NEW)):
        with pytest.raises(InputError, match="a newer confrun"):
            attempt()
    assert contents(tmp_path / "fit/x") == OLD


def test_a_second_run_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(locking, "LOCK_WAIT_SECONDS", 0.05)
    with Store(tmp_path).locked(), pytest.raises(InputError, match="another confrun run"):
        publish(tmp_path, "k", OLD)
    assert publish(tmp_path, "k", OLD).current("fit/x", "k")


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK])
def no_flock(request, monkeypatch):
    """A file system without locks, as Lustre can be."""

    def flock(*arguments):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    monkeypatch.setattr(locking, "LOCK_WAIT_SECONDS", 0.5)
    monkeypatch.setattr(locking, "LEASE_SECONDS", 1.0)


def test_without_flock_a_live_run_locks_others_out(tmp_path, no_flock):
    with Store(tmp_path).locked(), pytest.raises(InputError, match="another confrun run"):
        publish(tmp_path, "k", OLD)
    assert publish(tmp_path, "k", OLD).current("fit/x", "k")


def test_without_flock_a_run_killed_on_another_node_does_not(tmp_path, no_flock):
    if not (child := os.fork()):
        socket.gethostname = lambda: "another-node"
        try:
            with Store(tmp_path).locked():
                os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert b"another-node" in (tmp_path / ".confrun/lease").read_bytes()
    assert publish(tmp_path, "k", OLD).current("fit/x", "k")


def test_a_run_that_lost_its_lease_publishes_nothing(tmp_path, no_flock):
    publish(tmp_path, "old", OLD)
    with Store(tmp_path).locked() as store:
        (tmp_path / ".confrun/lease").unlink()
        wait_until(lambda: store._lost_lock)
        with pytest.raises(RunError, match="renew its lock"), store.publish("fit/x", "new"):
            pass
    assert store.open("fit/x").key == "old"


def test_checkpoints_of_models_go_with_their_libraries_and_rows_do_not(tmp_path, monkeypatch):
    store, versions = Store(tmp_path), manifests._versions() | {"scikit-learn": "99"}
    for name in ("fit/x", "extract/x"):
        store.checkpoints(name).save("k", {"x": np.zeros(1)})
    monkeypatch.setattr(manifests, "_versions", lambda: versions)
    assert store.checkpoints("extract/x").has("k") and not store.checkpoints("fit/x").has("k")


def test_an_output_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "table.csv").write_text("mine")
    with pytest.raises(InputError, match="cannot be written here"):
        publish(tmp_path / "table.csv", "k", OLD)


@pytest.mark.parametrize(
    "write",
    [
        lambda store, folder: np.save(folder / "big.npy", np.zeros(2**18)),
        lambda store, folder: store.checkpoints("fit/x").save("big", {"x": np.zeros(2**18)}),
    ],
)
def test_no_room_is_a_message_and_loses_nothing(tmp_path, write):
    resource = pytest.importorskip("resource")
    store = publish(tmp_path, "old", OLD)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with (
            pytest.raises(RunError, match="disk or your quota is full"),
            store.locked(),
            store.publish("fit/x", "new") as folder,
        ):
            write(store, folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(store.current("fit/x", "old").folder) == OLD
    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) < 10_000


@pytest.fixture
def reads(monkeypatch):
    """The files that are hashed, with a clock by which every file is an hour old."""
    read, hash_file, now = [], digests.hash_file, time.time_ns
    monkeypatch.setattr(digests, "hash_file", lambda path: read.append(path) or hash_file(path))
    monkeypatch.setattr(time, "time_ns", lambda: now() + 3600 * 10**9)
    return read


def test_an_unchanged_file_is_read_once_by_anyone(tmp_path, reads):
    image = tmp_path / "image"
    image.write_text("voxels")
    store = Store(tmp_path / "out")
    assert store.known_digest(image) is None
    in_worker = pickle.loads(pickle.dumps(store)).digest(image)
    for number in range(4):  # the journals of killed runs
        (tmp_path / f"out/.confrun/digests/{number}.jsonl").write_text('[1]\n["torn')
    assert store.digest(image) == in_worker
    with Store(tmp_path / "out").locked():
        assert len(list((tmp_path / "out/.confrun/digests").iterdir())) == 1
    assert Store(tmp_path / "out").known_digest(image) == in_worker
    assert reads == [image]


def test_an_edit_that_keeps_size_and_date_is_noticed(tmp_path, reads):
    table = tmp_path / "table"
    table.write_text("1.0")
    stat, before = table.stat(), Store(tmp_path).digest(table)
    while table.stat().st_ctime_ns == stat.st_ctime_ns:
        table.write_text("2.0")
    os.utime(table, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert Store(tmp_path).digest(table) != before


def test_an_edit_within_one_tick_of_the_clock_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_stamp", lambda path: [3, 50 * 10**9, 50 * 10**9, 1])
    monkeypatch.setattr(time, "time_ns", lambda: 51 * 10**9)
    table, store = tmp_path / "table", Store(tmp_path)
    table.write_text("1.0")
    before = store.digest(table)
    assert Store(tmp_path).known_digest(table) == before
    table.write_text("2.0")
    assert store.digest(table) != before


def test_checkpoints_come_back_whole_or_not_at_all(tmp_path):
    saved = Store(tmp_path).checkpoints("permute/x")
    arrays = {"draws": np.arange(6.0).reshape(2, 3).T, "names": np.array(["a", "é"])}
    assert saved.load("a/b") is None and not saved.has("a/b")
    saved.save("a/b", arrays)
    np.testing.assert_equal(saved.load("a/b"), arrays)
    [path] = saved.folder.iterdir()
    whole = path.read_bytes()
    for position in range(0, len(whole), 7):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        assert saved.load("a/b") is None and not saved.has("a/b")
    saved.save("kept", arrays)
    saved.keep_only(["kept"])
    assert saved.has("kept") and not path.exists()
