"""Shifted columns, on figures whose answers are known."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fedmdmn.data.features import Dense
from fedmdmn.data.reader import Input
from fedmdmn.diagnostics import shift
from fedmdmn.tasks.task import Labels, task_of

AGE = [Input("age")]


def profile(mean, variance, rows=10_000, missing=0.0):
    moments = shift.Moments(rows=rows, means=[mean], variances=[variance])
    return shift.Profile(inputs=moments, values=moments, missing={"age": missing})


def test_the_pooled_sources_have_the_moments_of_all_their_rows():
    few, many = np.arange(4.0), 10 + 2 * np.arange(12.0)
    parts = [profile(few.mean(), few.var(), 4, 0.5), profile(many.mean(), many.var(), 12)]
    both, found = np.r_[few, many], shift.pooled(parts, [4, 12])
    assert found.values.rows == 16
    assert found.values.means + found.values.variances == pytest.approx([both.mean(), both.var()])
    assert found.missing == {"age": 0.125}


def test_moments_go_back_to_the_users_units():
    found = profile(1, 4).inputs.in_own_units([Input("age", mean=50, scale=10)])
    assert (found.means, found.variances) == ([60], [400])


def test_the_difference_is_in_the_sources_deviations_and_the_move_undoes_it():
    (found,) = shift.shifts(AGE, profile(7, 16), profile(1, 4))
    assert found.difference == pytest.approx(3)
    assert (found.move.factors, found.move.shifts) == ([0.5], [-2.5])


@pytest.mark.parametrize(
    ("target", "listed"),
    [
        (profile(0.5, 1, missing=0.3), True),
        (profile(0.5, 1, rows=20, missing=0.3), False),
        (profile(0.2, 1, missing=0.3), False),
        (profile(0, 1, missing=0.6), True),
        (profile(0, 1), False),
    ],
    ids=["clear", "within chance", "too small to matter", "more gaps", "fewer gaps"],
)
def test_a_column_is_listed_if_it_differs_beyond_chance_and_enough_to_matter(target, listed):
    assert bool(shift.shifts(AGE, target, profile(0, 1, missing=0.3))) == listed


def test_the_effect_is_the_probability_that_changes_hands():
    task = task_of(Labels(task="classification", classes=("no", "yes")))
    logistic = SimpleNamespace(outputs=lambda rows, index: rows.take(index) * torch.tensor([0, 1]))
    move = shift.Move(inputs=[0], factors=[2], shifts=[np.log(3) - 2], noises=[0])
    found = shift.effects(task, logistic, Dense(np.ones((5, 1), np.float32)), np.arange(5), [move])
    assert found == pytest.approx([0.75 - 1 / (1 + np.exp(-1))])
