"""A methods paragraph for a paper, generated from the settings and the results of a run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fera_dist.messages import format_count, format_list
from fera_dist.output.results_json import DatasetRecord, ExperimentRecord, StudyRecord
from fera_dist.output.results_reader import has_labels
from fera_dist.report.metric_text import get_auc_scope
from fera_dist.report.names import strip_directories
from fera_dist.report.table import join_sentences
from fera_dist.training.folds import FINAL_FOLD, SELECTION_FOLDS

REFERENCES = {
    "Senechal et al., 2012": "T. Senechal, V. Rapp, H. Salam, R. Seguier, K. Bailly and L. "
    "Prevost. Facial action recognition combining heterogeneous features via multikernel learning. "
    "IEEE Transactions on Systems, Man, and Cybernetics, Part B, 2012.",
    "Almaev and Valstar, 2013": "T. R. Almaev and M. F. Valstar. Local Gabor binary patterns from "
    "three orthogonal planes for automatic facial expression recognition. Affective Computing and "
    "Intelligent Interaction, 2013.",
}
_FEATURE_DESCRIPTIONS = {
    "lgbp-top": "LGBP-TOP histograms (Almaev and Valstar, 2013)",
    "lgbp": "LGBP histograms",
    "lbp-top": "LBP-TOP histograms",
    "lbp": "LBP histograms",
    "gabor": "histograms of Gabor magnitudes",
    "grey": "histograms of grey levels",
    "shape": "the Procrustes-aligned 3D landmarks",
    "expression": "51 Procrustes-aligned 3D landmarks, averaged with their mirror image",
    "motion": "the speeds of the head and of eight regions of the face",
    "aam": "the appearance parameters of 2.5D Active Appearance Models of the mouth and the eyes",
    "aam-mouth": "the appearance parameters of a 2.5D Active Appearance Model of the mouth",
    "aam-eyes": "the appearance parameters of a 2.5D Active Appearance Model of the eyes",
    "own": "externally computed features",
}
_FEATURE_OPTION_TEMPLATES = {
    "name": "named {}",
    "components": "up to {} half-whitened principal components",
    "grid": "{0}\N{MULTIPLICATION SIGN}{0} blocks",
    "bins": "{} bins",
    "window": "windows of {} frames",
}
_KERNEL_NAMES = {"intersection": "an intersection", "rbf": "an RBF"}
_SOLVER_TEMPLATES = {
    "level": "the level method, to a relative duality gap of {tol:g}",
    "simplemkl": "SimpleMKL, to a relative duality gap of {tol:g}",
    "qcqp": "solving the quadratically constrained program",
}
_FRAME_SELECTION_TEMPLATES = {
    "spread": "",
    "apex": "Only apex frames of {name} were trained on.",
    "combinations": "Of {name}, one frame per combination of labels per clip was trained on.",
}
_BASELINE_SENTENCES = {
    "none": "",
    "subject": "Each subject's mean over evenly spaced, unlabelled frames of their own was "
    "subtracted in kernel space, for training and for test subjects alike; the results "
    "therefore use recordings of each test subject.",
    "neutral": "Each subject's mean over frames marked neutral was subtracted in kernel space, for "
    "training and for test subjects alike; those frames were not evaluated.",
}
_METRIC_CLAUSES = {
    "au": "We report ROC AUC (2AFC) and F1 over frames",
    "intensity": "We report ICC(3,1), Pearson's correlation and mean absolute error over frames",
    "emotion": "We report accuracy over clips",
}
_FACE_SOURCE_DESCRIPTIONS = {
    "tracked": "located with MediaPipe's face mesh and registered on the eyes and nose",
    "landmarks": "registered on the eyes and nose from supplied landmarks",
    "aligned": "supplied already registered and resized",
}
_MISALIGNMENT_UNITS = {"rotation": "degrees", "shift": "pixels", "zoom": "in log scale"}


def describe_methods(record: ExperimentRecord) -> str:
    """Return a paragraph that describes the experiment of `record`, in the past tense."""
    return join_sentences(
        [
            *_describe_preprocessing(record),
            *_describe_features(record["settings"]),
            *_describe_classifiers(record),
            *_describe_training_samples(record),
            *_describe_hyperparameter_search(record),
            *_describe_postprocessing(record),
            *_describe_evaluation(record),
        ]
    )


def describe_study_methods(study: StudyRecord, first_experiment: ExperimentRecord) -> str:
    """Return a paragraph on how the variants of `study` differ, and on `first_experiment`."""
    first_variant = study["variants"][0]
    varied_settings = first_variant["values"]
    noun = "settings" if len(varied_settings) > 1 else "setting"
    sentences = [
        f"We compared {format_count(len(study['variants']), 'variant')}, which differed in the "
        f"{noun} {format_list(varied_settings)}."
    ]
    if study["matrix"]:
        sentences.append(
            "Each variant was tested on the datasets that it did not train on, and "
            "cross-validated by subject on those that it did."
        )
    sentences += [
        "Differences between variants were paired by subject, and their confidence intervals were "
        "not corrected for multiple comparisons.",
        f"The first variant ({strip_directories(first_variant['name'])}) was as follows.",
        describe_methods(first_experiment),
    ]
    return join_sentences(sentences)


def _format_alternatives(values: Iterable[float]) -> str:
    return format_list((f"{value:g}" for value in values), "or")


def _format_distributive_list(names: Sequence[str]) -> str:
    """Return `names` as a list, after "each of" if there are several."""
    return f"each of {format_list(names)}" if len(names) > 1 else format_list(names)


def _describe_preprocessing(record: ExperimentRecord) -> Iterator[str]:
    settings = record["settings"]
    item_counts = record["face_sources"]
    descriptions = []
    for source, description in _FACE_SOURCE_DESCRIPTIONS.items():
        if source not in item_counts:
            continue
        if len(item_counts) > 1:
            description += f" ({format_count(item_counts[source], 'item')})"
        descriptions.append(description)
    image_size = f"{settings['size']}\N{MULTIPLICATION SIGN}{settings['size']}"
    yield f"We used fera-dist {record['versions']['fera-dist']}."
    yield f"Faces were {format_list(descriptions, 'or')}, at {image_size} grey pixels."
    if settings["leave_out"]:
        yield f"We left out {format_count(len(settings['leave_out']), 'item')}."


def _describe_features(settings: Mapping[str, Any]) -> Iterator[str]:
    descriptions = [_describe_feature(feature) for feature in settings["features"]]
    yield f"Each frame was described by {'; and by '.join(descriptions)}."
    if any(feature["kind"].startswith("aam") for feature in settings["features"]):
        source = "a separate dataset" if settings["aam_set"] else "each fit's training subjects"
        yield f"The appearance models (Senechal et al., 2012) were built from {source}."
    yield _BASELINE_SENTENCES[settings["baseline"]]


def _describe_feature(feature: Mapping[str, Any]) -> str:
    """Return a noun phrase for `feature`, with its options and its kernel."""
    options = [
        template.format(feature[key])
        for key, template in _FEATURE_OPTION_TEMPLATES.items()
        if key in feature
    ]
    if feature.get("mirror"):
        options.append("each block added to its mirror image")
    if "orientations" in feature:
        options.append(
            f"Gabor filters at {len(feature['frequencies'])} frequencies and "
            f"{feature['orientations']} orientations"
        )
    misalignment = feature.get("misalign", {})
    deviations = [
        f"{misalignment[key]:g} {unit}"
        for key, unit in _MISALIGNMENT_UNITS.items()
        if misalignment.get(key)
    ]
    if deviations:
        options.append(
            f"random registration errors with a standard deviation of {format_list(deviations)}"
        )
    if feature.get("optional"):
        options.append("inclusion only where it improved the validation score of the inner folds")
    if feature["select"]:
        options.append(
            "columns selected by F-score in steps of 5% until the ROC AUC of up to "
            f"{SELECTION_FOLDS} inner subject folds stopped rising"
        )
    description = _FEATURE_DESCRIPTIONS.get(feature["kind"], feature["kind"])
    if options:
        description += f", with {format_list(options)}"
    kernel = _KERNEL_NAMES.get(feature["kernel"], f"a {feature['kernel']}")
    return f"{description}, under {kernel} kernel"


def _describe_classifiers(record: ExperimentRecord) -> Iterator[str]:
    settings = record["settings"]
    if record["task"] == "intensity":
        yield (
            f"Support vector regression (epsilon = {settings['epsilon']:g}) estimated the "
            f"intensity of {format_list(record['targets'])}."
        )
    else:
        targets = _format_distributive_list(record["targets"])
        sentence = f"A support vector machine was trained for {targets}"
        if record["task"] == "emotion":
            sentence += " against the rest"
        if settings["balanced"]:
            sentence += ", with the classes weighted equally"
        yield f"{sentence}."
    if len(settings["features"]) > 1:
        solver = _SOLVER_TEMPLATES[settings["solver"]].format(tol=settings["tol"])
        if settings["weight_floor"]:
            solver += f", with a weight floor of {settings['weight_floor']:g}"
        yield (
            "The kernels were scaled to unit variance, and their weights were found by multiple "
            f"kernel learning (Senechal et al., 2012) using {solver}."
        )


def _describe_training_samples(record: ExperimentRecord) -> Iterator[str]:
    settings = record["settings"]
    yield (
        f"Training used up to {settings['rows']:,} frames of "
        f"{_format_distributive_list(list(settings['train']))}, with an equal quota for each "
        "subject."
    )
    if record["task"] == "emotion" and settings["clip_means"] and settings["rate"]:
        yield "Each clip was one training sample, the mean of its frames in kernel space."
    stride_template = "Of {name}, one frame in every {frames} was eligible for training."
    for name, dataset in settings["train"].items():
        template = _FRAME_SELECTION_TEMPLATES.get(dataset["frames"], stride_template)
        yield template.format(name=name, frames=dataset["frames"])
        if dataset["targets"]:
            yield f"The dataset {name} was used only for {format_list(dataset['targets'])}."
        if dataset["only_train"]:
            yield f"The dataset {name} was used only for training."
    if settings["skip_speech"]:
        yield f"Speech frames were left out for {format_list(settings['skip_speech'])}."


def _describe_hyperparameter_search(record: ExperimentRecord) -> Iterator[str]:
    settings = record["settings"]
    kernels = {feature["kernel"] for feature in settings["features"]}
    candidates = {"C": settings["C"]}
    if "rbf" in kernels:
        candidates["the RBF width relative to the mean squared distance"] = settings["widths"]
    if "polynomial" in kernels:
        candidates["the polynomial degree"] = settings["degrees"]
    searched = []
    fixed = []
    for name, values in candidates.items():
        if len(values) > 1:
            searched.append(f"{name} ({_format_alternatives(values)})")
        else:
            fixed.append(f"{name} at {values[0]:g}")
    if searched:
        hyperparameters = format_list(searched)
        if record["task"] == "emotion":
            hyperparameters += ", one choice for all emotions,"
        metric = "ICC" if record["task"] == "intensity" else "ROC AUC"
        inner_folds = f"up to {settings['inner_folds']} subject folds"
        if settings["inner_folds"] == "subject":
            inner_folds = "leave-one-subject-out folds"
        yield (
            f"We chose {hyperparameters} by {metric} in {inner_folds} of the training subjects "
            "alone."
        )
    if fixed:
        yield f"We fixed {format_list(fixed)}."


def _describe_postprocessing(record: ExperimentRecord) -> Iterator[str]:
    settings = record["settings"]
    task = record["task"]
    window_seconds = settings["smoothing"] if settings["rate"] else [0]
    if task == "emotion":
        window_seconds = window_seconds[-1:]
    if any(window_seconds):
        windows = _format_alternatives(window_seconds)
        yield f"Scores were smoothed by a moving average over {windows} s."
    tuned = []
    if len(window_seconds) > 1:
        tuned.append("smoothing length")
    if task == "au":
        tuned.append("threshold")
    if tuned:
        yield (
            f"We tuned each target's {format_list(tuned)} for {'F1' if task == 'au' else 'ICC'} on "
            "training subjects that were held out in turn."
        )
    if task == "intensity":
        yield (
            "Scores were scaled and shifted to the mean and standard deviation of the labels of "
            "held-out training subjects, and clipped to the range 0 to 5."
        )
    if task == "emotion":
        yield "Each frame took the emotion with the highest score, and each clip its frames' vote."


def _describe_evaluation(record: ExperimentRecord) -> Iterator[str]:
    datasets = {
        name: dataset for name, dataset in record["datasets"].items() if has_labels(dataset)
    }
    descriptions: dict[str, list[str]] = {"cross-validation": [], "test": []}
    for name, dataset in datasets.items():
        descriptions[dataset["protocol"]].append(_describe_dataset(name, dataset))
    if descriptions["cross-validation"]:
        fold_count = len({fit["fold"] for fit in record["fits"]} - {FINAL_FOLD})
        yield (
            f"We cross-validated on {format_list(descriptions['cross-validation'])} in "
            f"{fold_count} subject-disjoint folds."
        )
        if record["task"] == "intensity":
            yield "Metrics pooled the held-out estimates of all folds."
        else:
            scopes = {get_auc_scope(dataset) for dataset in datasets.values()}
            unit = "fold" if "fold" in scopes else "subject"
            yield (
                f"ROC AUC was computed within each held-out {unit} that had both classes and "
                "averaged with equal weights; pooled ROC AUC and the other metrics pooled the "
                "held-out predictions of all folds."
            )
    if descriptions["test"]:
        yield (
            "Models trained on all training subjects were tested on "
            f"{format_list(descriptions['test'])}."
        )
    yield (
        f"{_METRIC_CLAUSES[record['task']]}, leaving out those without a usable face, with 95% "
        "confidence intervals from a leave-one-subject-out jackknife (logit scale, Student's t "
        "with effective degrees of freedom) where at least three subjects supported one."
    )


def _describe_dataset(name: str, dataset: DatasetRecord) -> str:
    """Return `name` followed by the numbers of subjects and frames of `dataset`."""
    subjects = format_count(len(dataset["subjects"]), "subject")
    if trained_count := len(dataset["person_specific_subjects"]):
        subjects += f", {trained_count} of them also trained on and reported separately"
    frames = format_count(dataset["frames"], "frame")
    return f"{name} ({subjects}; {frames}, {dataset['frames_lost']:,} without a usable face)"
