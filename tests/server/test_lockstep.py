import pytest
import torch

from fedmdmn.server.lockstep import Lockstep


@pytest.fixture
def trips():
    return []


@pytest.fixture
def lockstep(trips):
    return Lockstep(lambda questions: trips.append(questions) or [-q for q in questions])


def test_nested_work_shares_round_trips_and_each_gets_its_own_answers(lockstep, trips):
    def ask(*questions):
        return lambda: [lockstep.send(question) for question in questions]

    found = lockstep.together(ask(1, 2, 3), lambda: lockstep.together(ask(4), ask(5, 6)))
    assert found == [[-1, -2, -3], [[-4], [-5, -6]]]
    assert trips == [[1, 4, 5], [2, 6], [3]]


def test_each_strand_keeps_its_own_generator_and_gradient_mode(lockstep):
    def draw(seed, gradients):
        torch.manual_seed(seed)
        with torch.set_grad_enabled(gradients):
            lockstep.send(0)
            return float(torch.rand(())), torch.is_grad_enabled()

    alone = [draw(1, False), draw(2, True)]
    assert lockstep.together(lambda: draw(1, False), lambda: draw(2, True)) == alone


def test_a_failure_ends_the_others_and_leaves_nothing_queued(lockstep, trips):
    ended = []

    def endless():
        try:
            while True:
                lockstep.send(1)
        finally:
            ended.append(True)

    with pytest.raises(ZeroDivisionError):
        lockstep.together(lambda: lockstep.together(endless), lambda: lockstep.send(2) / 0)
    assert ended and lockstep.send(3) == -3 and trips == [[2, 1], [3]]


def test_work_that_waits_for_ever_is_an_error(lockstep):
    with pytest.raises(RuntimeError, match="waits for another"):
        lockstep.together(lambda: lockstep.wait_until(lambda: False))
