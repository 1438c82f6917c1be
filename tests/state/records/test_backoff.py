import pytest

from cruxd.state.records.backoff import Backoff


def test_a_wait_doubles_until_it_is_the_longest():
    waits = [Backoff(30, 100, jitter=0).delay(failures) for failures in (0, 1, 2, 10**6)]
    assert waits == [30, 60, 100, 100]


@pytest.mark.parametrize(("jitter", "shortest", "longest"), [(-0.25, 30, 40), (0.25, 40, 50)])
def test_jitter_spreads_keys_over_its_share_of_the_wait(jitter, shortest, longest):
    waits = {Backoff(10, 60, jitter).delay(2, f"close:{crux}") for crux in range(200)}
    assert waits == set(range(shortest, longest + 1))
