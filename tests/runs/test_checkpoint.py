import json
from contextlib import suppress
from dataclasses import replace

import h5py
import numpy as np
import pytest

import asyncrl
from asyncrl.runs.checkpoint import (
    Damaged,
    _checksum,
    _read_datasets,
    read_checkpoint,
    write_checkpoint,
)
from tests.support.in_process import Rig

KERNEL = "policies/default/main/weights/value/kernel"


@pytest.fixture(scope="module")
def original():
    rig = Rig("env=CartPole algo=dqn replay=none steps=1k network.hidden=[8]")
    rig.train()
    return rig.checkpoint(steps=1234, recent_scores=[1.5], updates={"main": 8})


@pytest.fixture
def path(tmp_path, original):
    write_checkpoint(tmp_path / "model.h5", original)
    return tmp_path / "model.h5"


def test_everything_reads_back(path, original):
    copy = read_checkpoint(path)
    assert (copy.settings, copy.policies) == (original.settings, original.policies)
    assert copy.history == original.history
    np.testing.assert_equal(copy.arrays, original.arrays)
    assert set(copy.arrays["main"]) == {"weights", "target", "first_moment", "second_moment"}


def test_many_arrays_read_back(path, original):
    weights = {f"{n}/{'deep/' * 20 * (n == 0)}bias": np.zeros(1, "f") for n in range(5100)}
    write_checkpoint(path, replace(original, arrays={"main": {"weights": weights}}))
    assert read_checkpoint(path).named("main", "weights").keys() == weights.keys()


def test_plain_h5py_reads_it_and_its_lock_does_not_stop_the_writer(path, original):
    with h5py.File(path) as file:
        write_checkpoint(path, original)
        assert (file.attrs["format_version"], file.attrs["step"]) == (2, 1234)
        assert file[KERNEL].shape == (8, 1)
    assert [entry.name for entry in path.parent.iterdir()] == ["model.h5"]


def edit_metadata(change):
    def edit(file):
        metadata = json.loads(file.pop("metadata")[()])
        change(metadata)
        file["metadata"] = np.bytes_(json.dumps(metadata))

    return edit


def make_virtual(file):
    layout = h5py.VirtualLayout((4,), "f")
    layout[:] = h5py.VirtualSource("other.h5", "x", (4,))
    file.create_virtual_dataset("x", layout)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda f: f.attrs.modify("format_version", 99), "format version 99.*Upgrade"),
        (lambda f: f.attrs.pop("format_version"), "not an asyncrl checkpoint"),
        (lambda f: f.update(x=h5py.ExternalLink("other.h5", "/")), "x is a link"),
        (lambda f: f.update(x=h5py.SoftLink("/policies")), "x is a link"),
        (lambda f: f.update({"policies/loop": f["policies"]}), "too many entries"),
        (lambda f: f.create_dataset("x", (4,), "f", external="raw.bin"), "not a plain array"),
        (make_virtual, "not a plain array"),
        (lambda f: f.create_dataset("x", (10**6,), "f", compression="gzip"), "not a plain array"),
        (lambda f: f.create_dataset("x", (10**6, 10**6), "f"), "declares more data"),
        (lambda f: f[KERNEL].write_direct(np.full((8, 1), np.nan, "f")), "finite"),
        (lambda f: f.pop(KERNEL), "has nothing for value/kernel"),
        (lambda f: f.pop("metadata"), "'metadata' is missing"),
        (edit_metadata(lambda m: m["spaces"]["observation"].update(shape=[10**6] * 2)), "elements"),
        (edit_metadata(lambda m: m["settings"]["algo"].update(name="os:system")), "unknown algo"),
        (
            edit_metadata(lambda m: m["settings"]["network"].update(hidden=[16384] * 32)),
            "the network has",
        ),
    ],
)
def test_files_from_strangers(path, edit, message):
    with h5py.File(path, "a") as file:
        edit(file)
        with suppress(ValueError):  # A stranger can make a checksum too.
            file.attrs["sha256"] = np.bytes_(_checksum(_read_datasets(file, 10**6)))
    with pytest.raises(asyncrl.InputError, match=message):
        asyncrl.load(path)


@pytest.mark.parametrize("keep", [0, 100, 5000, -1])
def test_a_truncated_file(path, keep):
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(asyncrl.InputError, match="damaged"):
        read_checkpoint(path)


def test_no_damage_goes_unnoticed(path, original):
    image, refused = path.read_bytes(), 0
    for start in range(0, len(image) - 64, 256):
        path.write_bytes(image[:start] + bytes(64) + image[start + 64 :])
        try:
            copy = read_checkpoint(path)
        except Damaged as error:
            refused += str(path) in str(error)
        else:  # HDF5 leaves much of a file unused.
            assert (copy.settings, copy.history) == (original.settings, original.history)
            np.testing.assert_equal(copy.arrays, original.arrays)
    assert refused > 20


@pytest.mark.parametrize(
    "edit",
    [
        lambda f: f[KERNEL].write_direct(np.zeros((8, 1), "f")),
        edit_metadata(lambda m: m["settings"]["algo"].update(gamma=0.89)),
        lambda f: f.pop(KERNEL.replace("weights", "first_moment")),
        lambda f: f.attrs.pop("sha256"),
    ],
)
def test_a_change_of_an_array_or_a_setting_is_refused(path, edit):
    with h5py.File(path, "a") as file:
        edit(file)
    with pytest.raises(Damaged, match=r"model\.h5 is damaged.*checksum"):
        read_checkpoint(path)
