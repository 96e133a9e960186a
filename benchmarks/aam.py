"""The appearance models' convergence rate on held-out subjects, and their single-thread CPU time.

From the checkout: python -m benchmarks.aam MANIFEST [--images FILE.png]
It uses the middle frame of each item, in the manifest's folds or else in four folds of subjects.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from threadpoolctl import threadpool_limits

from fera_dist.aam import build_model, draw_fit, part_points, search
from fera_dist.datasets import read_manifest
from tests.support.aam_trials import (
    generate_perturbed_starts,
    read_middle_frames,
    register_largest_faces,
    run_convergence_trials,
)

FACE_PARTS = ("mouth", "eyes")


def load_faces(manifest_path):
    """Return the registered faces, landmarks and fold indices of the items that have a face."""
    items = read_manifest(manifest_path).items
    faces, landmarks = register_largest_faces(read_middle_frames(items))
    has_face = np.isfinite(landmarks).all(axis=(1, 2))
    groups = np.array([item.fold or item.subject for item in items])
    fold_indices, _ = pd.factorize(groups[has_face])
    if not items[0].fold:
        fold_indices = fold_indices % 4
    return faces[has_face], landmarks[has_face], fold_indices


def report_convergence(part, fold_models, faces, landmarks, fold_indices):
    """Print the success rate and median errors of `fold_models`, each on its held-out fold."""
    for in_plane in (True, False):
        results = []
        for fold, model in enumerate(fold_models):
            test_mask = fold_indices == fold
            points = part_points(part, landmarks[test_mask])
            start_points = generate_perturbed_starts(model, points, landmarks[test_mask], in_plane)
            results.append(run_convergence_trials(model, faces[test_mask], points, start_points))
        has_improved, initial_errors, final_errors = map(np.concatenate, zip(*results, strict=True))
        initial = np.median(initial_errors, axis=0)
        final = np.median(final_errors, axis=0)
        rotation = "in the image plane" if in_plane else "about any axis"
        print(
            f"{part}, rotated {rotation}: both errors decreased in {has_improved.mean():.1%} of"
            f" {len(has_improved)}; median landmark error {initial[0]:.1f} -> {final[0]:.1f} px,"
            f" texture error {initial[1]:.2f} -> {final[1]:.2f}"
        )


def report_times(part, faces, landmarks):
    """Print the CPU time to build a model of `part` from `faces`, and to fit it to one face."""
    points = part_points(part, landmarks)
    build_start = time.process_time()
    model = build_model(part, faces, points)
    search_start = time.process_time()
    search(model, faces, points)
    search_milliseconds = 1000 * (time.process_time() - search_start) / len(faces)
    build_seconds = search_start - build_start
    print(f"{part}: built in {build_seconds:.2f} s, fitted in {search_milliseconds:.2f} ms a face")


def save_fit_images(path, models, faces, landmarks):
    """Save to `path` a row of `faces`, then a row of fits from perturbed starts for each model."""
    image_rows = [faces]
    for model in models:
        points = part_points(model.part, landmarks)
        start_points = generate_perturbed_starts(model, points, landmarks)
        image_rows.append(draw_fit(model, faces, search(model, faces, start_points)))
    Image.fromarray(np.vstack([np.hstack(row) for row in image_rows])).save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--images", type=Path, help="save example fits to this file")
    arguments = parser.parse_args()
    faces, landmarks, fold_indices = load_faces(arguments.manifest)
    train_masks = [fold_indices != fold for fold in range(fold_indices.max() + 1)]

    first_fold_models = []
    for part in FACE_PARTS:
        points = part_points(part, landmarks)
        fold_models = [build_model(part, faces[mask], points[mask]) for mask in train_masks]
        first_fold_models.append(fold_models[0])
        mode_counts = [len(model.deviations) for model in fold_models]
        print(f"{part}: {mode_counts} appearance parameters")
        report_convergence(part, fold_models, faces, landmarks, fold_indices)
        report_times(part, faces, landmarks)
    if arguments.images:
        indices = np.flatnonzero(fold_indices == 0)
        indices = indices[:: len(indices) // 12 + 1]
        save_fit_images(arguments.images, first_fold_models, faces[indices], landmarks[indices])


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
