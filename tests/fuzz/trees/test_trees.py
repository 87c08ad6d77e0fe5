from collections import Counter

from tests.fuzz.trees.search import outcomes


def test_random_trees_compose_as_in_hydra():
    tally = Counter(outcome for seed in (*range(13), 274, 356, 606) for outcome in outcomes(seed))
    assert [outcome for outcome in tally if outcome.startswith("seed")] == []
    assert tally["resolved"] > tally["both fail"] / 2
