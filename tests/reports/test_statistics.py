import itertools

import numpy as np
import pytest
import scipy.stats

from dpi_cli.reports.statistics import (
    chance_of_more,
    estimate,
    interquartile_mean,
    performance_profile,
    stratified_interquartile_mean,
)


def coverage(estimates, truth):
    return np.mean([low <= truth <= high for _, low, high in estimates])


def test_the_interquartile_mean_and_its_interval_equal_scipys():
    scores = np.random.default_rng(0).normal(size=11)
    assert interquartile_mean(scores).value == pytest.approx(scipy.stats.trim_mean(scores, 0.25))
    assert interquartile_mean(scores[:3])[1:] == pytest.approx(
        scipy.stats.ttest_1samp(scores[:3], 0).confidence_interval()
    )
    # Yuen's test of two samples with the same spread has twice the variance and twice the degrees of freedom of one.
    value, _, high = interquartile_mean(scores)
    yuen = scipy.stats.ttest_ind(scores + 1, scores, trim=0.25, equal_var=False)
    assert high - value == pytest.approx(scipy.stats.t.ppf(0.975, yuen.df / 2) / yuen.statistic / 2**0.5)


@pytest.mark.parametrize("seeds", [2, 3, 4, 5, 10, 20])
def test_intervals_cover_the_truth_with_few_seeds(seeds):
    first, second = np.random.default_rng(seeds).normal(size=(2, 400, seeds))
    assert 0.9 < coverage(map(interquartile_mean, first), 0) < 0.99
    for shift in (0, 1.5):
        chances = [chance_of_more([pair]) for pair in zip(first + shift, second, strict=True)]
        assert coverage(chances, scipy.stats.norm.cdf(shift / 2**0.5)) > 0.93


def test_a_clean_sweep_is_sure_only_where_the_exact_test_agrees():
    for size, other_size in itertools.product(range(1, 7), repeat=2):
        first, second = 10 + np.arange(size), np.arange(other_size)
        exact = scipy.stats.mannwhitneyu(first, second, method="exact").pvalue
        is_sure = chance_of_more([(first, second)]).low > 0.5
        assert not (is_sure and exact > 0.06) and (is_sure or exact > 0.02), (size, other_size)


def test_the_chance_of_improvement_is_mann_and_whitneys_count_averaged_over_tasks():
    generator = np.random.default_rng(0)
    tasks = [tuple(generator.integers(0, 5, generator.integers(1, 9)) for _ in range(2)) for _ in range(10)]
    counts = [scipy.stats.mannwhitneyu(*pair).statistic / (len(pair[0]) * len(pair[1])) for pair in tasks]
    assert chance_of_more(tasks).value == pytest.approx(np.mean(counts))


def test_the_stratified_interval_equals_scipys_bootstrap_with_many_seeds():
    tasks = np.random.default_rng(0).normal([[0], [0.5], [3]], 1, (3, 41))

    def pooled(*samples, axis):
        return scipy.stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    ours, theirs = stratified_interquartile_mean(list(tasks)), estimate(pooled, *tasks)
    assert ours.value == pytest.approx(theirs.value)
    assert ours[1:] == pytest.approx(theirs[1:], abs=0.03)


@pytest.mark.parametrize(("tasks", "seeds"), [(2, 2), (4, 3), (10, 2)])
def test_the_stratified_interval_covers_the_truth_with_few_seeds(tasks, seeds):
    draws = np.random.default_rng(0).normal(np.linspace(-1, 1, tasks)[:, None], 1, (200, tasks, seeds))
    assert coverage([stratified_interquartile_mean(list(draw)) for draw in draws], 0) > 0.9


def test_a_task_weighs_the_same_however_many_seeds_it_has():
    assert stratified_interquartile_mean([np.zeros(2), np.ones(30)]).value == pytest.approx(0.5)
    profile = performance_profile([np.array([0.2, 0.6]), np.full(30, 0.9)], np.array([0, 0.5, 0.6, 1]))
    assert profile.tolist() == [1, 0.75, 0.5, 0]
