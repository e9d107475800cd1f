import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from asyncrl.algorithms.policy_set import make_algorithm
from asyncrl.backend.framework import keras
from asyncrl.config import resolve
from asyncrl.envs.intake import Intake
from asyncrl.envs.parts import Part
from asyncrl.envs.spaces import Spaces
from asyncrl.errors import InputError
from asyncrl.networks.convolutions import BlockConvolution
from asyncrl.networks.layout import Layout
from asyncrl.networks.local import LocalNetworks
from asyncrl.networks.preparation import Image, Vector

ATARI = Box(0, 255, (4, 84, 84), np.uint8)


def build(space, **network):
    spaces = Spaces(space, Discrete(4))
    settings = resolve.resolve({"env": {"name": "E"}, "network": network}, spaces.traits())
    algorithm = make_algorithm(settings, spaces)
    return algorithm, LocalNetworks(algorithm.build)


@pytest.mark.parametrize(
    ("name", "size"), [("small-cnn", 677_429), ("nature-cnn", 1_686_693), ("impala-cnn", 1_090_517)]
)
def test_the_papers_networks_have_their_sizes(name, size):
    assert build(ATARI, name=name)[1].layouts["main"].size == size


@pytest.mark.parametrize(
    "space",
    [
        Box(0, 255, (400, 600, 3), np.uint8),
        Box(0, 255, (2, 20, 50, 3), np.uint8),
        Box(0, 255, (36, 36), np.uint8),
        Box(0, 1, (10, 10, 4), np.bool_),
        Box(-1, 1, (), np.float64),
        Box(0, 255, (2, 3), np.uint8),
        Dict(eye=Box(-1, 1, (3, 8, 8)), arm=Box(-np.inf, np.inf, (5,)), mode=Discrete(3, start=5)),
        Tuple([MultiBinary([2, 3]), MultiDiscrete([[2, 3]], start=[[-1, 4]])]),
    ],
    ids=str,
)
def test_any_space_gets_a_network_of_modest_size(space):
    algorithm, networks = build(space)
    networks.load("main", networks.initial_weights("main"))
    intake = Intake(algorithm.spaces, 2, "test")
    intake.show(0, space.sample(), None)
    batch = intake.observations
    outputs = networks.trace(lambda x: algorithm.policy(networks.online, x, {}))(batch)
    assert outputs["preferences"].shape == (2, 4)
    assert np.abs(outputs["preferences"]).max() < 0.2  # The first policy is nearly uniform.
    assert networks.layouts["main"].size < 1_000_000


def test_vectors_are_scaled_where_they_are_bounded():
    part = Part((), Box(np.float32([1000, -np.inf, 3]), np.float32([1004, np.inf, 3])))
    x = np.float32([[1003, 50, 3]])
    assert Vector(part, scale=True)(x).numpy().tolist() == [[0.5, 50, 0]]
    assert Vector(part, scale=False)(x).numpy().tolist() == x.tolist()
    one_hot = Vector(Part((), Discrete(3, start=-1)), scale=True)(np.array([0]))
    assert one_hot.numpy().tolist() == [[0, 1, 0]]
    several = Vector(Part((), MultiDiscrete([2, 3], start=[5, -1])), True)(np.array([[6, -1]]))
    assert several.numpy().tolist() == [[0, 1, 1, 0, 0]]


def test_images_come_out_channels_last_within_0_and_1():
    x = np.full((1, 2, 8, 9), -2, np.float32)
    x[0, 1, 2, 3] = 2
    result = Image(Part((), Box(-2, 2, (2, 8, 9))), largest=84)(x).numpy()
    assert (result.shape, result[0, 2, 3, 1], result.sum()) == ((1, 8, 9, 2), 1, 1)


def test_motion_is_each_change_of_each_colour_and_then_the_newest_frame():
    frames = np.zeros((1, 3, 8, 8, 3), np.uint8)
    frames[0, :, 2, 5] = [[1, 0, 8], [3, 0, 8], [2, 4, 8]]
    result = Image(Part((), Box(0, 8, frames.shape[1:], np.uint8)), 84, motion_gain=2)(frames)
    assert result[0, 2, 5].numpy().tolist() == [0.5, 0, 0, -0.25, 1, 0, 0.25, 0.5, 1]
    assert np.count_nonzero(result) == 6


@pytest.mark.parametrize(
    ("shape", "motion_gain"), [((4, 84, 84), None), ((3, 36, 48), None), ((4, 64, 64), 2)], ids=str
)
def test_the_convolution_over_blocks_is_the_plain_one(shape, motion_gain):
    rng = np.random.default_rng(0)
    image = Image(Part((), Box(0, 200, shape, np.uint8), images="pictures"), 84, motion_gain)
    pixels = rng.integers(0, 200, shape)
    weights = [rng.normal(size=(8, 8, shape[0], 5)), rng.normal(size=5)]
    blocks = BlockConvolution(image, 5, "zeros", "blocks")
    plain = keras.Sequential([image, keras.layers.Conv2D(5, 8, 4, activation="relu")])
    outputs = []
    for layer in (blocks, plain):
        layer(np.uint8([pixels]))
        layer.set_weights(weights)
        outputs.append(layer(np.uint8([pixels, pixels[::-1]])).numpy())
    assert outputs[0].max() > 1
    np.testing.assert_allclose(*outputs, atol=1e-4)


@pytest.mark.parametrize("name", ["small-cnn", "nature-cnn", "impala-cnn"])
@pytest.mark.parametrize("shape", [(3, 64, 64), (4, 68, 68), (43, 50, 3), (37, 84)], ids=str)
def test_a_network_sees_each_corner_of_a_picture_of_any_size(name, shape):
    algorithm, _ = build(Box(0, 255, shape, np.uint8), name=name, hidden=[])
    pictures = np.zeros((5, *shape), np.uint8)
    by_place = np.moveaxis(pictures, 1, -1) if shape[0] < 5 else pictures
    by_place[[1, 2, 3, 4], [0, 0, -1, -1], [0, -1, 0, -1]] = 255
    blank, *marked = algorithm.build()["main"]([pictures])["preferences"].numpy()
    assert all((x != blank).any() for x in marked)


def test_layer_normalization_comes_before_the_activation():
    _, networks = build(Box(-1, 1, (2,)), hidden=[4], activation="relu", layer_norm=True)
    layout = networks.layouts["main"]
    arrays = {name: np.zeros(shape) for name, shape in layout.shapes.items()}
    arrays["actor_dense0/bias"] = np.array([10.0, 30, 50, 70])  # Their deviation is √500.
    arrays["actor_norm0/gamma"], arrays["logits/kernel"] = np.ones(4), np.eye(4)
    networks.load("main", layout.join(arrays))
    outputs = networks.trace(lambda x: networks.online["main"]([x]))(np.zeros((1, 2), np.float32))
    assert outputs["preferences"][0] == pytest.approx([0, 0, 0.447214, 1.341641], abs=1e-5)


def test_layer_normalization_keeps_the_size_of_an_observation():
    keras.utils.set_random_seed(1)
    spaces = Spaces(Box(-1, 1, (1,)), Discrete(4))
    env = {"name": "E", "normalize_observations": False}
    settings = resolve.resolve({"env": env, "network": {"layer_norm": True}}, spaces.traits())
    model = make_algorithm(settings, spaces).build()["main"]
    zero, half, whole = model([np.array([[0], [0.5], [1]], np.float32)])["preferences"].numpy()
    assert zero.any()
    assert np.abs(whole - half).max() > 0.02 * np.abs(whole).max()


def test_the_callers_precision_does_not_leak_in_or_get_lost():
    keras.config.set_dtype_policy("float64")
    try:
        networks = build(Discrete(2))[1]
        assert keras.config.dtype_policy().name == "float64"
    finally:
        keras.config.set_dtype_policy("float32")
    assert networks.initial_weights("main").dtype == np.float32


def test_a_layout_names_the_array_that_does_not_fit():
    layout = Layout({"a": (2,), "b": (1, 2)})
    assert layout.split(np.arange(4))["b"].tolist() == [[2, 3]]
    with pytest.raises(InputError, match=r"has \(2, 1\) for b; the network has \(1, 2\)"):
        layout.join({"a": np.zeros(2), "b": np.zeros((2, 1))})
