"""The table of docs/algorithms.md says what works with each algorithm, and is true."""

import pytest

import asyncrl
from asyncrl.config.presets import presets
from tests.support.acting import OWN
from tests.support.commands import ROOT
from tests.support.in_process import Rig, settle

NETWORK, PARTS = "tests.support.own_networks:ordinary", "examples.own_parts"
ACTIONS = {
    "`Discrete` actions, with or without a mask": ["discrete env.kwargs.mask=observation"],
    "`MultiDiscrete`, `MultiBinary` actions, with or without a mask": [
        "several env.kwargs.mask=info",
        "flags",
    ],
    "bounded `Box` actions": ["bounded"],
    "unbounded `Box` actions": ["unbounded"],
    "mixed actions, with or without a mask": ["mixed env.kwargs.mask=info"],
}
FEATURES = {
    "nested observations, images, frame stacks": "env.kwargs.image=true env.frame_stack=2",
    "several agents": f"env={OWN}:Crowd",
    "`--lstm`": "network.lstm=true network.lstm_units=3",
    "a custom network": f"network={NETWORK}",
    "a custom network for the critic": f"network.critic={NETWORK}",
    "a custom optimizer": f"optimizer={PARTS}:lion",
    "a custom replay": f"replay={PARTS}:FavourRecent",
    "a custom noise": f"algo.noise={PARTS}:Steady",
}


def documented():
    """For each algorithm, the rows that say yes."""
    section = (ROOT / "docs/algorithms.md").read_text().split("## What works with what")[1]
    lines = [line for line in section.split("\n## ")[0].splitlines() if line.startswith("| ")]
    (_, *names), *rows = ([cell.strip() for cell in x.split("|")[1:-1]] for x in lines)
    assert (set(names), [row[0] for row in rows]) == (set(presets()), [*ACTIONS, *FEATURES])
    return {name: [row[0] for row in rows if row[i] == "yes"] for i, name in enumerate(names, 1)}


WORKS = documented()
KINDS = {algo: [x for row in rows for x in ACTIONS.get(row, [])] for algo, rows in WORKS.items()}


def brief(algo, actions, *features):
    words = (
        f"env={OWN}:Bazaar algo={algo} env.kwargs.actions={actions} network.hidden=[] steps=48 "
        "envs_per_worker=2 algo.rollout_length=3 replay.warmup=0 replay.ratio=1 "
        "replay.batch_size=6 replay.capacity=200"
    )
    own = {"dqn": "algo.burn_in=1", "ppo": "algo.batch_size=12 algo.epochs=2"}.get(algo, "")
    return " ".join([words, own, *features])


@pytest.mark.parametrize(("algo", "actions"), [(a, x) for a in KINDS for x in KINDS[a]])
def test_it_trains_and_its_checkpoint_acts_the_same(tmp_path, algo, actions):
    """With its first kind of action, an algorithm has all of its features at once."""
    features = [FEATURES[row] for row in WORKS[algo] if row in FEATURES]
    rig = Rig(brief(algo, actions, *features * (actions == KINDS[algo][0])))
    rig.check_training(tmp_path / "model.h5")


@pytest.mark.parametrize("actions", [x for kinds in ACTIONS.values() for x in kinds])
def test_an_evaluation_takes_legal_actions_and_counts_every_reward(tmp_path, actions):
    path, epsilon = (
        Rig(brief("a3c", actions)).save(tmp_path / "x.h5"),
        0.5 * (not actions.startswith(("unbounded", "mixed"))),
    )
    result = asyncrl.evaluate(path, episodes=30, epsilon=epsilon, trust=True)
    assert result.returns == result.lengths and set(result.lengths) == {2, 3, 4, 5}


@pytest.mark.parametrize("algo", WORKS)
def test_the_rest_is_refused_at_the_start(algo):
    others = [x for kinds in ACTIONS.values() for x in kinds if x not in KINDS[algo]]
    cases = [brief(algo, actions) for actions in others]
    cases += [brief(algo, KINDS[algo][0], x) for k, x in FEATURES.items() if k not in WORKS[algo]]
    for assignments in cases:
        with pytest.raises(asyncrl.InputError, match=algo):
            settle(assignments)


def test_without_its_mask_the_bazaar_does_complain():
    with pytest.raises(AssertionError, match="an illegal action"):
        Rig(brief("a3c", "discrete env.kwargs.mask=info env.action_mask=none")).train()
