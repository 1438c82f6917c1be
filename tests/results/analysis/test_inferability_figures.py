from random import Random

import pytest
from scipy.stats import ttest_1samp

from cruxd.results.analysis import inferability_figures


def test_the_paired_tests_agree_with_scipy():
    random = Random(3)
    pairs = [
        {
            "assessment_id": question,
            "level": "L1",
            "outcome": "Yes" if question % 2 else "No",
            "top_cil": abs(question % 2 - 0.6 * random.random()),
            "no_news": random.uniform(0.3, 0.7),
        }
        for question in range(12)
        for _ in range(1 + question % 3)
    ]

    def gain(pair):
        yes = pair["outcome"] == "Yes"
        return (pair["no_news"] - yes) ** 2 - (pair["top_cil"] - yes) ** 2

    own = [[gain(pair) for pair in pairs if pair["assessment_id"] == n] for n in range(12)]
    samples = {"question": [sum(each) / len(each) for each in own], "reply": list(map(gain, pairs))}
    rows = inferability_figures.validity(pairs)
    assert [(row["unit"], row["n"]) for row in rows] == [("question", 12), ("reply", 24)]
    for row in rows:
        gains = samples[row["unit"]]
        assert row["gain"] == pytest.approx(sum(gains) / len(gains))
        for key, mean, side in (
            ("p_any_gain", 0, "greater"),
            ("p_large_gain", 0.077, "greater"),
            ("p_small_gain", 0.027, "less"),
        ):
            assert row[key] == pytest.approx(ttest_1samp(gains, mean, alternative=side).pvalue)


def test_the_statistics():
    results = [{"level": "L1", "articles": 3}, {"level": "L2", "articles": 0}]
    articles = [
        {"level": "L1", "cil": cil, "words": words, "seen_at": day * 86400, "progress": day / 2}
        for day, (cil, words) in enumerate([(1.0, 10), (0.0, 20), (-0.4, 60)])
    ]
    first, second = inferability_figures.statistics(results, articles)
    assert list(first.values()) == pytest.approx(
        ["L1", 1, 3, 30, 0.2, 0.5, -0.4, "1970-01-01", "1970-01-03"]
    )
    assert (second["questions"], second["mean_cil"]) == (1, None)
    filled = [row["low"] for row in inferability_figures.distribution(articles) if row["articles"]]
    assert filled == [-0.4, 0, 0.9]
    stages = [(row["sign"], row["progress"]) for row in inferability_figures.by_progress(articles)]
    assert stages == [("negative", 0.9), ("positive", 0.1), ("positive", 0.5)]
