import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deepxplore as dx
from test_image_constraints import MOVES, apply_move

NAMES = ("id", "age", "debt", "rate", "red", "green", "blue")
SPACE = dx.Space("table", (7,), np.zeros(7), np.full(7, 100.0), np.zeros(7), np.full(7, 3.0), NAMES)
RULES = {
    "id": {"frozen": True},
    "age": {"integer": True, "direction": "increase", "max": 90.5},
    "debt": {"direction": "decrease", "min": 10},
    "rate": {"range": [0.2, 0.8]},
    **{colour: {"group": "colour"} for colour in NAMES[4:]},
}
move_lists = st.lists(st.sampled_from(MOVES), min_size=1, max_size=5)


@given(seed=st.integers(0, 2**32), epsilon=st.sampled_from([None, 0.3, 4.5]), moves=move_lists)
def test_every_rule_holds_after_any_moves(seed, epsilon, moves):
    constraint, rng = dx.Features(RULES, epsilon=epsilon).bind(SPACE), np.random.default_rng(seed)
    numbers = [
        1e13 + rng.random(6),
        rng.integers(0, 200, 6) / 2,
        100 * rng.random(6),
        rng.random(6),
    ]
    inputs = seeds = np.column_stack([*numbers, np.eye(3)[rng.integers(3, size=6)]])
    for move in moves:
        seeds.flags.writeable = inputs.flags.writeable = False
        inputs = apply_move(move, constraint, seeds, inputs, rng)
        finished = constraint.finish(seeds, inputs)
        assert constraint.allows(seeds, finished).all()
        assert np.abs(finished - seeds).max() <= (epsilon or np.inf) + 1e-9
        for before, after in zip(seeds, finished, strict=True):
            assert after[0] == before[0] and sorted(after[4:]) == [0, 0, 1]
            assert after[1] == before[1] or (before[1] < after[1] <= 90 and after[1].is_integer())
            assert after[2] == before[2] or 10 <= after[2] < before[2]
            assert after[3] == before[3] or 0.2 <= after[3] <= 0.8


@pytest.mark.parametrize(
    "change", [{0: 2}, {1: 29}, {1: 30.5}, {2: 51}, {3: 0.9}, {5: 1}, {4: 0}, {4: 0.5, 5: 0.5}]
)
def test_each_breach_is_refused(change):
    seeds = np.array([[1, 30, 50, 0.5, 1, 0, 0]])
    inputs = seeds.copy()
    inputs[0, list(change)] = list(change.values())
    assert not dx.Features(RULES).bind(SPACE).allows(seeds, inputs)


def test_small_steps_add_up():
    constraint = dx.Features(RULES).bind(SPACE)
    inputs = seeds = np.array([[1, 30, 50, 0.5, 1, 0, 0]])
    for _ in range(10):
        inputs = constraint.step(seeds, inputs, np.eye(7)[[1]], 0.1, None)
    assert constraint.finish(seeds, inputs)[0, 1] == 33  # Ten tenths of a deviation of 3.


@given(seed=st.integers(0, 2**32), moves=move_lists)
def test_additions_only_switch_allowed_features_on(seed, moves):
    constraint, rng = (
        dx.Additions([1, 2, 5]).bind(dx.Space.binary(NAMES)),
        np.random.default_rng(seed),
    )
    inputs = seeds = rng.integers(2, size=(5, 7)).astype("float32")
    for move in moves:
        seeds.flags.writeable = inputs.flags.writeable = False
        inputs = apply_move(move, constraint, seeds, inputs, rng)
        assert np.isin(inputs, (0, 1)).all() and (inputs >= seeds).all()
        assert (inputs == seeds)[:, [0, 3, 4, 6]].all()


def test_additions_take_the_most_useful_feature_first():
    constraint, seeds = dx.Additions([1, 2, 5]).bind(dx.Space.binary(NAMES)), np.eye(7)[[1]]
    moved = constraint.step(seeds, seeds, np.array([[9, 8, 1, 0, 0, 2, 0]]), 1, None)
    assert np.flatnonzero(moved).tolist() == [1, 5]


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"red": {"group": "colour"}, "blue": {"group": "color"}}, "has one column"),
        ({"height": {"frozen": True}}, "no such column"),
        ({"age": {"min": 9, "max": 1}}, "above max"),
        ({"age": {"freeze": True}}, "not one of"),
    ],
)
def test_rules_that_make_no_sense(rules, words):
    with pytest.raises(dx.InputError, match=words):
        dx.Features(rules).bind(SPACE)
