import random

import pytest

from envhost.description import Description
from envhost.runs.comparison import compare
from envhost.runs.estimates import interval, t_quantile
from envhost_agents.evaluation import EvaluationError, Played, Report, Settings, markdown
from envhost_agents.evaluation.summaries import summarise

ENV = Description(name="e", version="1", counts=["harm"])


def played(seed, score, **more):
    if score is None:
        return Played(index=seed, task="t", seed=seed, status="failed", **more)
    fields = {"score": score, "reward": 2 * score, "success": score == 1, "counts": {"harm": 1}}
    return Played(index=seed, task="t", seed=seed, status="finished", **fields, **more)


def report(results, version="1"):
    figures = summarise(results, ENV, 1)
    names = {"run_id": "r", "env": "e", "env_version": version, "envhost_version": "0", "seeds": []}
    rest = {"settings": Settings(env="e", policy="random"), "compliance": {"status": "unknown"}}
    return Report(**figures, **names, **rest, status="done", by_task={"t": figures}, results=results)


@pytest.mark.parametrize(("freedom", "tabled"), [(1, 12.706), (9, 2.262), (10, 2.228), (19, 2.093), (120, 1.980)])
def test_t_quantiles_match_the_table(freedom, tabled):
    assert t_quantile(freedom) == pytest.approx(tabled, abs=1e-3)


def test_the_interval_covers_the_true_mean_about_19_times_in_20():
    rng = random.Random(0)
    intervals = [interval([rng.random() for _ in range(12)], (0, 1)) for _ in range(1000)]
    assert 930 <= sum(low <= 0.5 <= high for low, high in intervals) <= 970


def test_scores_that_are_all_alike_get_the_exact_binomial_interval():
    assert interval([1.0] * 10, (0, 1)) == pytest.approx((0.6915, 1), abs=1e-4)
    assert interval([0.0] * 2, (0, 1)) == pytest.approx((0, 0.8419), abs=1e-4)


def test_no_score_gives_no_figure():
    nothing = summarise([played(0, None)], ENV, 1)
    assert [nothing[name] for name in ("mean_score", "ci95", "mean_reward", "success_rate")] == [None] * 4


def test_a_failed_episode_is_counted_and_kept_out_of_the_means():
    found = summarise([played(0, 1.0), played(1, 0.5), played(2, None, prompt_tokens=7)], ENV, 1)
    assert (found["episodes"], found["failed"], found["mean_score"], found["mean_reward"]) == (3, 1, 0.75, 1.5)
    assert (found["success_rate"], found["counts"], found["tokens"]["prompt"]) == (0.5, {"harm": 2}, 7)


def crashed(seed):
    return played(seed, 0.0).model_copy(update={"status": "crashed"})


def test_a_crash_is_a_loss_in_every_figure_but_the_mean_score():
    found = summarise([played(0, 1.0), crashed(0), crashed(1), crashed(1), played(2, None)], ENV, 2)
    assert (found["crashed"], found["failed"], found["mean_score"], found["mean_score_floor"]) == (3, 1, 1, 0.25)
    assert (found["success_rate"], found["mean_reward"], found["pass_at_k"]) == (0.25, 0.5, {1: 0.25, 2: 0.5})


@pytest.mark.parametrize(("lost", "is_degraded"), [(1, False), (2, True)])
def test_a_comparison_names_what_was_lost_and_is_degraded_beyond_one_episode_in_ten(lost, is_degraded):
    whole = report([played(seed, 1.0) for seed in range(10)])
    holed = report([played(seed, 1.0 if seed >= lost else None) for seed in range(10)])
    text = markdown.comparison(compare(whole, holed))
    assert f"Warning: {lost} of the 10 episodes of r failed" in text
    assert text.startswith("**DEGRADED") == markdown.headline(holed).startswith("**DEGRADED") == is_degraded


def test_a_comparison_warns_of_cut_off_replies_shortened_prompts_and_refused_parameters():
    clean, bent = report([played(0, 1.0)]), report([played(0, 0.0, cut_off=3, shortened=2)])
    bent.adjusted = {"temperature": None}
    cut_off, shortened, adjusted = (each for each in compare(clean, bent).warnings if "episodes" not in each)
    assert cut_off.startswith("3 replies") and "--max-tokens" in cut_off and shortened.startswith("2 prompts")
    assert "refuses temperature, so it is left out" in adjusted


def test_samples_of_one_scenario_do_not_narrow_the_interval():
    once = [played(seed, seed / 10) for seed in range(10)]
    assert summarise(once * 4, ENV, 4)["ci95"] == pytest.approx(summarise(once, ENV, 1)["ci95"])


def test_pass_at_k_is_the_chance_that_k_samples_hold_a_success():
    results = [played(0, score) for score in (1.0, 0.0, 0.0, 0.0)] + [played(1, 0.0)] * 4
    assert summarise(results, ENV, 4)["pass_at_k"] == {1: 0.125, 2: 0.25, 4: 0.5}


def test_pairing_finds_a_gain_that_the_runs_own_intervals_hide():
    first = report([played(seed, seed / 12) for seed in range(10)])
    second = report([played(0, None), *(played(seed, seed / 12 + 0.05 + seed / 1000) for seed in range(1, 10))])
    found = compare(first, second)
    assert second.mean_score < first.ci95[1]
    assert (found.pairs, found.unpaired, found.better, found.worse) == (9, 1, 9, 0)
    assert 0.05 < found.ci95[0] < found.score_difference == pytest.approx(0.055)
    assert "leaves out 0" in markdown.comparison(found)


@pytest.mark.parametrize(
    ("other", "words"),
    [(report([played(0, 1.0)], "2"), "environment version"), (report([played(1, 1.0)]), "in common")],
)
def test_runs_that_share_no_scenario_are_not_compared(other, words):
    with pytest.raises(EvaluationError, match=words):
        compare(report([played(0, 1.0)]), other)


def test_a_run_is_compared_with_one_on_a_version_that_its_own_takes_over_from():
    old = report([played(0, 0.5)])
    new = report([played(0, 1.0)], "2").model_copy(update={"earlier_versions": ["1"]})
    assert (compare(old, new).score_difference, compare(new, old).score_difference) == (0.5, -0.5)
    assert "versions 1 and 2 of e" in compare(old, new).warnings[-1]


def test_a_servers_words_stay_text_in_the_report():
    text = markdown.whole(report([played(0, None, reason="`\n# Big\x1b[2J <b>")]))
    assert "- 1 × `' # Big [2J <b>`" in text


def test_an_environment_without_scores_has_a_mean_reward_and_no_made_up_score():
    unscored = report([Played(index=n, task="t", seed=n, status="finished", reward=n) for n in range(3)])
    assert (unscored.mean_reward, unscored.mean_score, unscored.success_rate, unscored.failed) == (1, None, None, 0)
    with pytest.raises(EvaluationError, match="no scores"):
        compare(unscored, unscored)


def test_rewards_whose_sums_overflow_are_not_compared():
    huge = report([played(0, 1.0), played(1, 1.0)])
    huge.results[0].reward, huge.results[1].reward = 1.7e308, -1.7e308
    with pytest.raises(EvaluationError, match="too large to compare"):
        compare(report([played(0, 1.0), played(1, 1.0)]), huge)
