"""No sequence of moves can break a constraint. The rules are restated here with plain loops."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deepxplore as dx


def obeys_lighting(constraint, seed, image):
    return any((np.clip(seed + offset, 0, 255) == image).all() for offset in range(-255, 256))


def obeys_occlusion(constraint, seed, image):
    height, width = constraint.size
    corners = [constraint.position] if constraint.position else product(range(9), range(7))
    for top, left in corners:
        restored = image.copy()
        restored[top : top + height, left : left + width] = seed[
            top : top + height, left : left + width
        ]
        if (restored == seed).all():
            return True
    return False


def obeys_blackout(constraint, seed, image):
    height, width = constraint.size
    black = np.maximum(seed - int(constraint.epsilon or 255), 0)
    rebuilt = seed.copy()
    for top, left in product(range(9 - height + 1), range(7 - width + 1)):
        patch = np.s_[top : top + height, left : left + width]
        if (image[patch] == black[patch]).all():
            rebuilt[patch] = black[patch]
    return (rebuilt == image).all()


CASES = {
    "lighting": (lambda e: dx.Lighting(epsilon=e), obeys_lighting),
    "occlusion": (lambda e: dx.Occlusion((3, 2), epsilon=e), obeys_occlusion),
    "fixed occlusion": (lambda e: dx.Occlusion((3, 2), (6, 1), epsilon=e), obeys_occlusion),
    "blackout": (lambda e: dx.Blackout((2, 3), epsilon=e), obeys_blackout),
}
MOVES = ("step", "reach", "draw", "mutate", "garbage", "shrink")


def apply_move(move, constraint, seeds, inputs, rng):
    gradient = rng.standard_normal(seeds.shape).astype("float32")
    if move == "step":
        return constraint.step(seeds, inputs, gradient, rng.choice([0.3, 10, 400]), rng)
    if move == "reach":
        gain, pace = rng.uniform(0, 900, len(seeds)), rng.random(len(seeds))
        return constraint.reach(seeds, inputs, gradient, gain, pace, rng).inputs
    if move == "garbage":
        return constraint.limit(seeds, inputs + 300 * gradient)
    if move == "shrink":
        finished = constraint.finish(seeds, inputs)
        return constraint.shrink(seeds, finished, lambda rows, _: rng.random(len(rows)) < 0.5)
    return getattr(constraint, move)(seeds, inputs, rng)


@pytest.mark.parametrize("case", CASES)
@given(
    seed=st.integers(0, 2**32),
    channels=st.sampled_from([1, 3]),
    epsilon=st.sampled_from([None, 1, 20.5]),
    moves=st.lists(st.sampled_from(MOVES), min_size=1, max_size=5),
)
def test_moves_stay_valid_and_leave_their_arguments_alone(case, seed, channels, epsilon, moves):
    make, obeys = CASES[case]
    constraint, rng = (
        make(epsilon).bind(dx.Space.image(9, 7, channels)),
        np.random.default_rng(seed),
    )
    seeds = np.clip(rng.integers(-80, 330, (3, 9, 7, channels)), 0, 255).astype("float32")
    inputs = seeds
    for move in moves:
        seeds.flags.writeable = inputs.flags.writeable = False
        inputs = apply_move(move, constraint, seeds, inputs, rng)
        finished = constraint.finish(seeds, inputs)
        assert (finished == finished.astype("uint8")).all()
        assert np.abs(finished - seeds).max() <= (epsilon or 255)
        assert all(obeys(constraint, *pair) for pair in zip(seeds, finished, strict=True))
        assert constraint.allows(seeds, finished).all()


@pytest.mark.parametrize("case", CASES)
@given(seed=st.integers(0, 2**32))
def test_allows_agrees_with_the_rule_on_tampered_inputs(case, seed):
    make, obeys = CASES[case]
    constraint, rng = make(None).bind(dx.Space.image(9, 7, 1)), np.random.default_rng(seed)
    seeds = rng.integers(0, 256, (4, 9, 7, 1)).astype("float32")
    inputs = constraint.finish(seeds, constraint.draw(seeds, seeds, rng))
    inputs[:, rng.integers(9), rng.integers(7)] = rng.integers(256)
    expected = [obeys(constraint, *pair) for pair in zip(seeds, inputs, strict=True)]
    assert constraint.allows(seeds, inputs).tolist() == expected


def test_lighting_comes_back_from_clipping():
    lighting = dx.Lighting().bind(dx.Space.image(1, 3, 1))
    seeds = np.float32([0, 100, 250]).reshape(1, 1, 3, 1)
    up = lighting.step(seeds, seeds, np.ones_like(seeds), 10, None)
    assert up.ravel().tolist() == [10, 110, 255]
    assert (lighting.step(seeds, up, -np.ones_like(seeds), 10, None) == seeds).all()


def test_occlusion_goes_where_the_gradient_is():
    seeds = np.full((1, 9, 9, 1), 100, "float32")
    gradient = np.full_like(seeds, 0.1)
    gradient[0, 5:7, 2:4] = 1
    moved = dx.Occlusion(2).bind(dx.Space.image(9, 9, 1)).step(seeds, seeds, gradient, 10, None)
    assert (moved - seeds == np.where(gradient == 1, 10, 0)).all()


@pytest.mark.parametrize(("sign", "black"), [(-1, 6), (1, 0)])
def test_blackout_needs_a_negative_mean_gradient(sign, black):
    seeds = np.full((1, 9, 9, 1), 100, "float32")
    blackout = dx.Blackout((2, 3)).bind(dx.Space.image(9, 9, 1))
    moved = blackout.step(seeds, seeds, sign * np.ones_like(seeds), 10, np.random.default_rng(0))
    assert (moved == 0).sum() == black


# A temperature from 0 to 25.5 and a pressure from 900 to 1,155.
CHANNELS = dx.Space(
    "array", (3, 2), np.array([0, 900.0]), np.array([25.5, 1155]), scale=np.array([0.1, 1])
)


@pytest.mark.parametrize(
    ("constraint", "highest"),
    [(dx.Linf(), [11.6, 1016]), (dx.Linf(epsilon=20), [25.5, 1020]), (dx.L0(), [25.5, 1155])],
)
def test_each_channel_keeps_to_its_range(constraint, highest):
    bound, rng = constraint.bind(CHANNELS), np.random.default_rng(0)
    seeds = np.tile(np.array([10, 1000], CHANNELS.dtype), (4, 3, 1))
    np.testing.assert_allclose(bound.finish(seeds, seeds + 500)[0, 0], highest, rtol=1e-6)
    assert not bound.allows(seeds, seeds + 30).any()
    for move in MOVES:
        inputs = bound.finish(seeds, apply_move(move, bound, seeds, seeds, rng))
        assert inputs.dtype == seeds.dtype and bound.allows(seeds, inputs).all()


def test_l0_weighs_changes_by_their_channels_range():
    seeds = np.tile([10.0, 1000], (1, 3, 1))
    change = np.array([[[5, 0], [0, 20], [0, 0]]])
    kept = dx.L0(epsilon=1).bind(CHANNELS).project(seeds, seeds + change) - seeds
    assert kept.ravel().tolist() == [5, 0, 0, 0, 0, 0]
