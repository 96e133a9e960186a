"""Coverage of the 95% confidence intervals: python -m benchmarks.intervals [--trials N] [--seed N]

Each trial draws subjects from a simulated population and evaluates them with the code that
`fera run` uses. The true values come from the whole population, through scikit-learn and SciPy.
Two classifiers of equal quality give the false paired differences, and a third, weaker one gives
the coverage of a true difference.
"""

import argparse
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics

from fera_dist.evaluation.intervals import compute_difference_interval, compute_interval
from fera_dist.evaluation.metric_tables import HEADLINE_METRICS, estimate_metrics
from fera_dist.evaluation.scored_dataset import ScoredDataset

TASKS = ("au", "intensity", "emotion")
SUBJECT_COUNTS = (4, 8, 20, 40)
TARGETS = ("common", "common2", "rare")
CLIP_COUNT = 6  # per subject, for emotions
MIN_INTERVALS = 100  # a cell with fewer intervals has too much sampling error to be listed


@dataclass(frozen=True)
class Design:
    """A population. The deviations are between subjects, in units of the frame noise."""

    folds: str  # "subject", "grouped" or "test"
    frame_count: int = 60
    prevalence: float = 0.25
    prevalence_deviation: float = 0.8  # on the logit scale
    rare_fraction: float = 0.15  # of the subjects have the rare target
    effect: float = 1.6
    effect_deviation: float = 0.5
    offset_deviation: float = 0.6
    tail_freedom: float = 100  # of the Student's t from which the subjects' parameters are drawn
    unscored_fraction: float = 0.05
    population_size: int = 12_000

    def assign_folds(self, subject_count):
        """Return the fold index of each of `subject_count` subjects."""
        counts = {"subject": subject_count, "grouped": 2 if subject_count < 10 else 5, "test": 1}
        return np.arange(subject_count) % counts[self.folds]


DESIGNS = {
    "development": {
        "video, one subject a fold": Design("subject"),
        "video, several subjects a fold": Design("grouped"),
        "photos": Design("grouped", frame_count=1, prevalence=0.45, population_size=200_000),
    },
    "validation": {
        "accurate, one subject a fold": Design("subject", effect=3.2, rare_fraction=0.25),
        "heavy tails, several subjects a fold": Design(
            "grouped", frame_count=96, prevalence=0.12, tail_freedom=4, unscored_fraction=0.12
        ),
        "weak, test set": Design(
            "test", 30, effect=0.8, offset_deviation=1.0, prevalence_deviation=1.2
        ),
        "six photos a subject": Design(
            "grouped", 6, prevalence=0.35, effect=2.4, rare_fraction=0.3, population_size=60_000
        ),
    },
}


@dataclass(frozen=True)
class Population:
    """One classifier's outputs.

    Arrays are (subjects, frames, targets), except `vote`, the predicted emotion of each clip.
    """

    y_true: np.ndarray
    score: np.ndarray
    y_pred: np.ndarray
    vote: np.ndarray


def generate_labels(task, design, rng):
    """Return the (subjects, frames, targets) labels of the population `design`."""
    size = (design.population_size, 1, len(TARGETS))
    logits = logit(design.prevalence) + design.prevalence_deviation * rng.normal(size=size)
    rates = expit(logits)
    rates[..., -1] *= rng.random(size[:2]) < design.rare_fraction
    if task == "emotion":
        clip_count = min(CLIP_COUNT, design.frame_count)
        thresholds = (rates / rates.sum(2, keepdims=True)).cumsum(2)[..., :-1]
        classes = (rng.random((size[0], clip_count, 1)) > thresholds).sum(2)
        return np.eye(len(TARGETS))[classes].repeat(design.frame_count // clip_count, 1)
    is_present = rng.random((size[0], design.frame_count, len(TARGETS))) < rates
    if task == "au":
        return is_present.astype(float)
    levels = 1.0 + rng.binomial(4, rng.beta(2, 3, size), is_present.shape)
    return is_present * levels


def generate_populations(task, design, rng):
    """Return three classifiers on the same subjects: two of equal quality, then a weaker one."""
    y_true = generate_labels(task, design, rng)
    size = (len(y_true), 1, len(TARGETS))
    unscored_rates = rng.beta(1, 1 / design.unscored_fraction - 1, (len(y_true), 1))
    is_unscored = rng.random(y_true.shape[:2]) < unscored_rates

    def draw_parameters():
        # A subject who is hard for one target tends to be hard for the others.
        shared = rng.standard_t(design.tail_freedom, (2, len(y_true), 1, 1))
        return 0.6 * shared + 0.8 * rng.standard_t(design.tail_freedom, (2, *size))

    shared_parameters = draw_parameters()
    shared_noise = rng.normal(size=y_true.shape)
    populations = []
    for mean_effect in design.effect * np.array([1, 1, 0.7]):
        effect, offset = 0.8 * shared_parameters + 0.6 * draw_parameters()
        score = (mean_effect + design.effect_deviation * effect) * y_true
        score += design.offset_deviation * offset
        score += 0.8 * shared_noise + 0.6 * rng.normal(size=y_true.shape)
        score[is_unscored] = np.nan
        y_pred = {
            "au": 1.0 * (score > 0.6 * mean_effect),
            "intensity": (score / mean_effect).clip(0, 5),
            "emotion": np.eye(len(TARGETS))[score.argmax(2)],
        }[task]
        clip_count = min(CLIP_COUNT, design.frame_count)
        y_pred[is_unscored] = np.nan
        votes = np.nansum(y_pred.reshape(len(y_true), clip_count, -1, len(TARGETS)), 2)
        vote = np.where(votes.any(2), votes.argmax(2), -1)
        populations.append(Population(y_true, score, y_pred, vote))
    return populations


def compute_true_fold_auc(population, subjects_per_fold):
    """Return each target's expected ROC AUC in a fold that has both classes (Mann-Whitney)."""
    fold_count = len(population.y_true) // subjects_per_fold
    y_true, score = (
        array[: fold_count * subjects_per_fold].reshape(fold_count, -1, len(TARGETS))
        for array in (population.y_true, population.score)
    )
    is_scored = ~np.isnan(score)
    ranks = stats.rankdata(np.where(is_scored, score, np.inf), axis=1)
    is_positive = is_scored & (y_true > 0)
    positives = is_positive.sum(1)
    pairs = positives * (is_scored.sum(1) - positives)
    ordered_pairs = (ranks * is_positive).sum(1) - positives * (positives + 1) / 2
    return np.ma.masked_where(pairs == 0, ordered_pairs / pairs.clip(1)).mean(0).filled(np.nan)


def compute_true_values(task, population):
    """Return every metric but the within-fold ROC AUC, for the whole population."""
    all_y_true, all_score, all_y_pred = (
        array.reshape(-1, len(TARGETS))
        for array in (population.y_true, population.score, population.y_pred)
    )
    is_scored = ~np.isnan(all_score[:, 0])
    clip_length = population.y_true.shape[1] // population.vote.shape[1]
    clip_y_true = all_y_true[::clip_length].argmax(1)
    vote = population.vote.ravel()
    values = {}
    for index, target in enumerate(TARGETS):
        y_true, score, y_pred = (
            array[is_scored, index] for array in (all_y_true, all_score, all_y_pred)
        )
        if task == "intensity":
            covariance = np.cov(y_true, y_pred)
            values[target, "icc"] = 2 * covariance[0, 1] / covariance.trace()
            values[target, "correlation"] = stats.pearsonr(y_true, y_pred).statistic
            values[target, "mae"] = metrics.mean_absolute_error(y_true, y_pred)
            values[target, "always_zero_mae"] = y_true.mean()
            continue
        values[target, "2afc_pooled"] = metrics.roc_auc_score(y_true > 0, score)
        if task == "emotion":
            values[target, "recall"] = np.mean(vote[(clip_y_true == index) & (vote >= 0)] == index)
            values[target, "recall_with_lost"] = np.mean(vote[clip_y_true == index] == index)
            continue
        values[target, "precision"] = y_true[y_pred == 1].mean()
        values[target, "recall"] = y_pred[y_true == 1].mean()
        all_frames = (all_y_true[:, index], all_y_pred[:, index])
        for suffix, (labels, outputs) in {"": (y_true, y_pred), "_with_lost": all_frames}.items():
            values[target, f"f1{suffix}"] = metrics.f1_score(labels == 1, outputs == 1)
            values[target, f"always_on_f1{suffix}"] = 2 * labels.mean() / (1 + labels.mean())
            values[target, f"accuracy{suffix}"] = np.mean(labels == outputs)
    if task == "emotion":
        is_correct = (all_y_true == all_y_pred).all(1)
        values[None, "accuracy"] = np.mean((vote == clip_y_true)[vote >= 0])
        values[None, "accuracy_with_lost"] = np.mean(vote == clip_y_true)
        values[None, "commonest_class_accuracy"] = np.bincount(clip_y_true).max() / len(vote)
        values[None, "frame_accuracy"] = is_correct[is_scored].mean()
        values[None, "frame_accuracy_with_lost"] = is_correct.mean()
    return values


def evaluate_subjects(task, population, subjects, folds):
    """Return the product's estimates for the `subjects` of `population`, which are in `folds`."""
    vote = population.vote[subjects]
    clip_length = population.y_true.shape[1] // vote.shape[1]
    subject_by_item = np.arange(len(subjects)).repeat(vote.shape[1])
    dataset = ScoredDataset(
        task=task,
        targets=TARGETS,
        subjects=tuple(map(str, range(len(subjects)))),
        subject_by_item=subject_by_item,
        emotion_by_item=vote.ravel(),
        item_by_frame=np.arange(vote.size).repeat(clip_length),
        y_true=population.y_true[subjects].reshape(-1, len(TARGETS)),
        score=population.score[subjects].reshape(-1, len(TARGETS)),
        y_pred=population.y_pred[subjects].reshape(-1, len(TARGETS)),
    )
    return estimate_metrics(dataset, np.ones(len(subjects), bool), folds[subject_by_item])


def get_true_value(true_values, estimates, target, metric):
    """Return the true `metric` of `target`. A mean covers the targets defined in `estimates`."""
    if (target, metric) in true_values:
        return true_values[target, metric]
    defined = [name for name in TARGETS if not np.isnan(estimates[name, metric].value)]
    return np.mean([true_values[name, metric] for name in defined])


def evaluate_trial(task, estimates, true_values):
    """Yield (kind, target, metric, interval, true value) for the three classifiers' `estimates`."""
    first, equal, weaker = estimates
    for key, estimate in first.items():
        if np.isnan(estimate.value):
            continue
        true_value = get_true_value(true_values[0], first, *key)
        yield "value", *key, compute_interval(estimate), true_value
        if key[1] in HEADLINE_METRICS[task] and not np.isnan(equal[key].value + weaker[key].value):
            yield "no difference", *key, compute_difference_interval(estimate, equal[key]), 0.0
            difference = get_true_value(true_values[2], weaker, *key) - true_value
            yield "difference", *key, compute_difference_interval(estimate, weaker[key]), difference


def generate_trials(task, design, trial_count, seed, subject_counts=SUBJECT_COUNTS):
    """Yield (subject count, the three classifiers' estimates, their true values)."""
    rng = np.random.default_rng(seed)
    populations = generate_populations(task, design, rng)
    pooled_values = [compute_true_values(task, population) for population in populations]
    for subject_count in subject_counts:
        folds = design.assign_folds(subject_count)
        true_values = [dict(values) for values in pooled_values]
        if task != "intensity":
            for values, population in zip(true_values, populations, strict=True):
                aucs = compute_true_fold_auc(population, np.sum(folds == 0))
                values.update(
                    {(target, "2afc"): auc for target, auc in zip(TARGETS, aucs, strict=True)}
                )
        for _ in range(trial_count):
            subjects = rng.integers(design.population_size, size=subject_count)
            estimates = [
                evaluate_subjects(task, population, subjects, folds) for population in populations
            ]
            yield subject_count, estimates, true_values


def summarize_trials(task, trials):
    """Return a row for each kind, number of subjects, target and metric."""
    rows = [
        (kind, subject_count, (target or "all").rstrip("2"), metric, *interval[1:3], true_value)
        for subject_count, estimates, true_values in trials
        for kind, target, metric, interval, true_value in evaluate_trial(
            task, estimates, true_values
        )
    ]
    keys = ["kind", "subjects", "target", "metric"]
    table = pd.DataFrame(rows, columns=[*keys, "low", "high", "true_value"])
    table["withheld"] = table["low"].isna()
    table["width"] = table["high"] - table["low"]
    is_covered = table["true_value"].between(table["low"], table["high"])
    table["covered"] = is_covered.astype(float).mask(table["withheld"])
    return table.groupby(keys, as_index=False).agg(
        coverage=("covered", "mean"),
        intervals=("covered", "count"),
        withheld=("withheld", "mean"),
        width=("width", "median"),
    )


def format_table(cells):
    """Return Markdown: each metric's worst cell, and in brackets the mean fraction withheld."""
    columns = [*product(("common", "rare", "all"), SUBJECT_COUNTS)]
    cells = cells.assign(
        metric=cells["metric"].str.removesuffix("_with_lost"),
        coverage=cells["coverage"].where(cells["intervals"] >= MIN_INTERVALS),
    )
    lines = [["", *(f"{target}, {count}" for target, count in columns)], ["---"] * 13]
    for (kind, task, metric), rows in cells.groupby(["kind", "task", "metric"]):
        line = [f"{kind}: {task} `{metric}`"]
        for target, count in columns:
            matches = rows[(rows["target"] == target) & (rows["subjects"] == count)]
            coverage = matches["coverage"].min()
            rate = 1 - coverage if kind == "no difference" else coverage
            text = "-" if np.isnan(rate) else f"{100 * rate:.1f}"
            withheld = matches["withheld"].mean()
            line.append(f"{text} ({100 * withheld:.0f})" if withheld >= 0.005 else text)
        lines.append(line)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="per cell")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--designs", choices=DESIGNS, nargs="+", default=[*DESIGNS])
    parser.add_argument("--csv", help="a path for the table of every cell")
    arguments = parser.parse_args()
    designs = {
        name: design for group in arguments.designs for name, design in DESIGNS[group].items()
    }
    tables = []
    for (name, design), task in product(designs.items(), TASKS):
        trials = generate_trials(task, design, arguments.trials, arguments.seed)
        tables.append(summarize_trials(task, trials).assign(design=name, task=task))
    cells = pd.concat(tables)
    if arguments.csv:
        cells.to_csv(arguments.csv, index=False)
    print(format_table(cells))


if __name__ == "__main__":
    main()
