import shutil

import numpy as np
import pytest

import asyncrl
from asyncrl.envs.policies import SOLE
from asyncrl.envs.portable.simulation import MASK
from asyncrl.exporting.standalone import input_names, input_types
from asyncrl.networks.preparation import Vector
from asyncrl.runs.checkpoint import write_checkpoint
from tests.support.acting import OWN, TOYS
from tests.support.commands import ROOT
from tests.support.in_process import Rig
from tests.support.own_envs import mask_of

BAZAAR = f"env={OWN}:Bazaar env.kwargs.actions"
SCALED, MEMORY = "env.normalize_observations=false", "network.lstm=true network.lstm_units=3"
MOTION = "env.frame_stack=2 network.motion_gain=2"
CASES = {
    "a3c": f"{BAZAAR}=mixed env.kwargs.mask=info network.layer_norm=true {MEMORY}",
    "acer": f"{BAZAAR}=discrete env.kwargs.mask=observation network.noisy=factorised",
    "impala": f"{BAZAAR}=flags env.kwargs.image=true env.images=pictures env.frame_size=8 {MOTION}",
    "ppo": f"{BAZAAR}=bounded env.kwargs.image=true network.shared=true {MEMORY}",
    "dqn": f"{BAZAAR}=several env.kwargs.mask=info {MEMORY}",
    "apex": "env=CartPole network=tests.support.own_networks:stack network.layer_norm=false",
    "ddpg": f"env={TOYS}:Aim",
    "td3": f"env={TOYS}:Homing {SCALED}",
    "sac": f"{BAZAAR}=bounded env.kwargs.image=true network=mlp {SCALED}",
}
FORMATS = {"keras": "policy.keras", "saved-model": "policy", "onnx": "policy.onnx"}
STEPS = 20


def save(assignments, path):
    """With weights and normalizers that matter, as new ones do not."""
    checkpoint, rng = (
        Rig(f"network.hidden=[6] {assignments}").checkpoint(),
        np.random.default_rng(0),
    )
    for roles in checkpoint.arrays.values():
        for x in roles["weights"].values():
            x[...] = rng.normal(0, 1.5 / np.sqrt(x[..., 0].size if x.ndim > 1 else 50), x.shape)
    for moments in checkpoint.normalizers.values():
        moments[...] = [10, 128, 5000] if moments.ndim == 4 else [10, 0.5, 8.75]
    path.parent.mkdir(exist_ok=True)
    write_checkpoint(path, checkpoint)
    return checkpoint


def play(path, spaces, types):
    """The agent's actions on random observations, and those as an exported policy takes them."""
    agent, rng = (
        asyncrl.load(path, policy="greedy", epsilon=0, trust=True),
        np.random.default_rng(1),
    )
    spaces.observation.seed(1)
    seen, actions = {part: [] for part in spaces.parts}, []
    for _ in range(STEPS):
        observation, mask = spaces.observation.sample(), None
        if spaces.mask != "none":
            legal = [np.arange(n) != rng.integers(n) for n in spaces.actions.branches]
            observation[MASK], mask = np.concatenate(legal), mask_of(spaces.action, legal)
        action = agent.act(observation, action_mask=mask if spaces.mask == "info" else None)
        parts = [part.pick(action) for part in spaces.actions.parts]
        actions.append(np.concatenate(parts, axis=None) if parts[1:] else action)
        for name, part in spaces.parts.items():
            seen[name].append(np.asarray(part.pick(observation), types[name]))
    rows = np.arange(STEPS)
    rows = np.stack([(rows - 1).clip(0), rows], 1) if spaces.depth == 2 else rows
    return actions, {name: np.array(seen[part])[rows] for part, name in input_names(spaces).items()}


@pytest.mark.parametrize("algos", [list(CASES)[:4], list(CASES)[4:]], ids=" ".join)
def test_without_asyncrl_each_format_gives_the_agents_actions(shell, algos):
    wanted = {}
    for algo in algos:
        path = shell.folder / algo / "model.h5"
        checkpoint = save(f"algo={algo} {CASES[algo]}", path)
        wanted[algo], seen = play(path, checkpoint.policies[SOLE], input_types(checkpoint, SOLE))
        np.savez(path.with_name("seen.npz"), **seen)
        assert len(np.unique(wanted[algo], axis=0)) > 1, algo
        for kind, name in FORMATS.items():
            asyncrl.export(path, format=kind, out=path.with_name(name), episodes=0, trust=True)
    shell.run(["python", ROOT / "tests/support/shipped.py", "."])
    for algo in algos:
        for name in FORMATS.values():
            found = np.load(shell.folder / algo / f"{name}.npy")
            assert found.shape == np.shape(wanted[algo])
            np.testing.assert_allclose(found, wanted[algo], 1e-6, 1e-5, err_msg=f"{algo} {name}")


def test_own_layers_and_one_of_several_policies(tmp_path):
    path = tmp_path / "model.h5"
    save(f"env={OWN}:Mixed env.policies=each network=tests.support.own_networks:joined", path)
    with pytest.raises(asyncrl.InputError, match="--trust"):
        asyncrl.export(path, out=tmp_path / "x.keras")
    with pytest.raises(asyncrl.InputError, match="early_0, early_1, late_0"):
        asyncrl.export(path, out=tmp_path / "x.keras", trust=True)
    note = asyncrl.export(path, out=tmp_path / "x.keras", agent="late_0", trust=True).read_text()
    assert "custom_objects={'Gain': Gain}" in note and "| `action` | float32 | [N, 2, 1] |" in note


@pytest.mark.parametrize(("activation", "out"), [("gelu", "x.onnx"), ("own", "x.keras")])
def test_activations_and_wide_whole_actions(tmp_path, activation, out):
    network = f"network=tests.support.own_networks:activated network.kwargs.name={activation}"
    save(f"env={OWN}:Watts algo=td3 {network}", tmp_path / "model.h5")
    note = asyncrl.export(tmp_path / "model.h5", out=tmp_path / out, trust=True).read_text()
    assert "| `action` | int32 | [N, 8] |" in note
    assert ("own_networks import doubled" in note) == (activation == "own")


@pytest.mark.parametrize("name", FORMATS.values())
def test_numbers_that_float32_would_blur_go_in_as_float64(tmp_path, name):
    path, env = tmp_path / "model.h5", "tests.support.unit_envs:PendulumOtherObservations-v0"
    checkpoint = save(f"env={env}", path)
    checkpoint.normalizers["default/observation0"][:, 1:] = [[0, 1e-8], [-3e6, 1e12], [1.7e9, 225]]
    write_checkpoint(path, checkpoint)
    kind = next(kind for kind in FORMATS if FORMATS[kind] == name)
    note = asyncrl.export(path, format=kind, out=tmp_path / name, trust=True).read_text()
    assert "| `observation` | float64 | [N, 3] |" in note


def test_the_note_tells_what_stays_outside(tmp_path):
    save("env=Breakout env.frame_size=40 algo=dqn", tmp_path / "model.h5")
    note = asyncrl.export(tmp_path / "model.h5", out=tmp_path / "x.onnx", episodes=0).read_text()
    for fact in ("| uint8 | [N, 4, 40, 40] |", "frame skip 4", "40 × 40", "a chance of 0.01"):
        assert fact in note


def test_a_policy_that_differs_from_its_agent_is_not_written(tmp_path, monkeypatch):
    save(f"env={TOYS}:Homing {SCALED}", tmp_path / "model.h5")
    monkeypatch.setattr(Vector, "exported", lambda layer, x: 100 * layer.call(x))
    with pytest.raises(asyncrl.RunError, match="differs from the agent"):
        asyncrl.export(tmp_path / "model.h5", out=tmp_path / "x.keras")
    assert [path.name for path in tmp_path.iterdir()] == ["model.h5"]


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("x", {}, "--format should be"),
        ("x", {"format": "savedmodel"}, "Did you mean 'saved-model'"),
        ("model.h5", {"format": "keras"}, "should end in .keras"),
        ("model.h5", {"format": "saved-model"}, "is a file"),
        (".", {"format": "saved-model"}, "in use"),
        ("model.h5/x.onnx", {}, "cannot write"),
        ("mine", {"format": "saved-model"}, "not the note of an earlier export"),
        ("x.onnx", {"agent": "me"}, "several agents"),
        ("x.onnx", {"policy": "softmax"}, "can be only greedy"),
        ("x.onnx", {"episodes": -1}, "episodes is -1"),
    ],
)
def test_bad_input(tmp_path, out, options, message):
    shutil.copy(ROOT / "tests/fixtures/format-1/dqn-cartpole/best_model.h5", tmp_path / "model.h5")
    (tmp_path / "mine.md").touch()
    with pytest.raises(asyncrl.InputError, match=message):
        asyncrl.export(tmp_path / "model.h5", out=tmp_path / out, **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.md", "model.h5"]


@pytest.mark.parametrize(("kind", "name"), FORMATS.items())
def test_the_sampled_policy_can_be_shipped_and_each_has_its_score(
    tmp_path, monkeypatch, kind, name
):
    rig = Rig(f"env={TOYS}:TwoFaced network.hidden=[]")
    rig.set_weights({"logits/bias": np.log([1, 3])})
    path, out = rig.save(tmp_path / "model.h5"), tmp_path / name
    note = asyncrl.export(
        path, out=out, format=kind, policy="softmax", episodes=4, trust=True
    ).read_text()
    sampled = asyncrl.evaluate(path, episodes=4, trust=True).mean
    assert sampled < 101 and f"the output `sampled_action`, scored {sampled:.1f}," in note
    assert "the output `action`, scored 101.0," in note
    monkeypatch.chdir(tmp_path)
    code, scope = note.split("```python")[1].split("```")[0], {}
    exec(code.replace("(1, ", "(4000, ").replace("default_rng()", "default_rng(0)"), scope)
    assert np.mean(scope["outputs"]["action"]) == 1
    assert np.mean(scope["outputs"]["sampled_action"]) == pytest.approx(0.75, abs=0.02)


def test_a_note_holds_no_secret_and_an_export_needs_no_environment(tmp_path):
    secrets = "env.kwargs.password=hunter2 env.kwargs.url=db://me:s3cret@host/x"
    path = Rig(f"env={TOYS}:Guarded {secrets}").save(tmp_path / "model.h5")  # As version 1 did.
    (tmp_path / "x.onnx").touch(0o600)
    note = asyncrl.export(path, out=tmp_path / "x.onnx").read_text()
    assert "hunter2" not in note and "db://me:${env:ASYNCRL_ENV_URL_PASSWORD}@host/x" in note
    assert (
        "has not been scored. `asyncrl-eval FILE --policy greedy --epsilon 0 --trust` scores"
        in note
    )
    assert (tmp_path / "x.onnx").stat().st_mode & 0o777 == 0o600
