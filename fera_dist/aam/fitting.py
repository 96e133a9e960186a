"""The search for the pose and appearance that minimize the texture error (equation 10)."""

from dataclasses import dataclass

import numpy as np

from fera_dist._jit import jit
from fera_dist.aam.instance import Instance, compute_points, create_instance, evaluate_instance
from fera_dist.aam.lighting import normalize_illumination
from fera_dist.aam.model import POSE_SIZE, AppearanceModel
from fera_dist.aam.newton import (
    compute_gram_matrix,
    compute_residual_jacobian,
    pad_matrix,
    solve_damped_step,
    sum_weighted_rows,
)
from fera_dist.aam.points import validate_faces

# A typical change of each pose parameter. That of an appearance parameter is one deviation.
_POSE_UNITS = np.array([0.1, 0.1, 0.1, 3.0, 3.0, 0.05])
_INITIALIZATION_STEPS = 6
# With more offline steps the pitch and the scale drift, since the texture barely constrains them.
_OFFLINE_STEPS = 3
_ONLINE_STEPS = 6
# The online line search accepts the first of these step lengths that lowers the error.
_STEP_LENGTHS = (1.0, 0.5, 0.25)
# The online stage ends when a step lowers the squared error by less than this fraction.
_RELATIVE_TOLERANCE = 0.003
# The penalty on a step of one unit, in mean squared texture error.
_DAMPING = 0.002
# The variance of a start point, in squared pixels, which weights the appearance prior.
_POINT_VARIANCE = 1.0
_MAX_APPEARANCE_DEVIATIONS = 3.0
_MAX_PITCH_AND_YAW = np.pi / 3
_MIN_SCALE = 0.25
_MAX_SCALE = 4.0


@dataclass(frozen=True, eq=False)
class AAMFitResult:
    """A fitted model instance for each of n faces. All values of a face without points are NaN.

    `appearance` (n, k) float32 holds the paper's C. `pose` (n, 6) is pitch, yaw and roll in
    radians, the centroid's x and y in pixels, and the scale. `points` (n, p, 3) are in pixels.
    `error` (n,) is the root mean square of image minus model, in standard deviations of the patch.
    """

    appearance: np.ndarray
    pose: np.ndarray
    points: np.ndarray
    error: np.ndarray


def search(model: AppearanceModel, faces: np.ndarray, start_points: np.ndarray) -> AAMFitResult:
    """Fit `model` to greyscale uint8 `faces` (n, H, W), starting near `start_points` (n, p, 3).

    There are two Gauss-Newton stages. The offline stage uses the Jacobian learned in training, and
    the online stage computes the Jacobian on the face at each step. `start_points` are used only
    for initialization, and each face is fitted independently.

    See `build_model` for an example.
    """
    return _fit_faces(model, faces, start_points, _OFFLINE_STEPS, _ONLINE_STEPS)


def start_fit(model: AppearanceModel, faces: np.ndarray, start_points: np.ndarray) -> AAMFitResult:
    """Return the initial instance of `search` for the same `model`, `faces` and `start_points`.

    It has the pose and the most probable appearance, given the x and y of `start_points`. The mean
    shape, in any pose, gives the mean appearance.
    """
    return _fit_faces(model, faces, start_points, offline_steps=0, online_steps=0)


def _fit_faces(
    model: AppearanceModel,
    faces: np.ndarray,
    start_points: np.ndarray,
    offline_steps: int,
    online_steps: int,
) -> AAMFitResult:
    """Run `search` with `offline_steps` and at most `online_steps` steps in its two stages."""
    faces, start_points, has_points = validate_faces(model.part, faces, start_points)
    instance = create_instance(model)
    inverse_jacobian = pad_matrix(model.inverse_jacobian)
    damping = np.r_[_POSE_UNITS**-2, np.ones(len(model.deviations))]
    # The modelled texture does not depend on the pose, so its first columns are zero.
    texture_jacobian = pad_matrix(np.pad(model.texture_modes.T, ((0, 0), (POSE_SIZE, 0))))
    jacobian = pad_matrix(np.zeros(model.inverse_jacobian.shape))
    gram = np.zeros((jacobian.shape[1], jacobian.shape[1]), np.float32)
    matrices = (texture_jacobian, jacobian, gram)

    fitted_parameters = np.full((len(faces), len(damping)), np.nan)
    fitted_points = np.full(start_points.shape, np.nan)
    squared_errors = np.full(len(faces), np.nan)
    for i in np.flatnonzero(has_points):
        image, _, _ = normalize_illumination(faces[i])
        parameters = _fit_points(instance, start_points[i], damping, gram)
        parameters = _search_offline(instance, image, parameters, inverse_jacobian, offline_steps)
        parameters = _search_online(instance, image, parameters, damping, matrices, online_steps)
        squared_errors[i] = evaluate_instance(instance, image, parameters)
        fitted_parameters[i] = parameters
        fitted_points[i] = instance.points
    return AAMFitResult(
        appearance=(fitted_parameters[:, POSE_SIZE:] * model.deviations).astype(np.float32),
        pose=fitted_parameters[:, :POSE_SIZE],
        points=fitted_points,
        error=np.sqrt(squared_errors),
    )


@jit
def _apply_step(parameters: np.ndarray, step: np.ndarray, step_length: float) -> np.ndarray:
    """Return ``parameters + step_length * step``, clipped to the range of plausible faces."""
    out = np.empty(len(parameters))
    for j in range(len(parameters)):
        if j < 2:
            limit = _MAX_PITCH_AND_YAW
        elif j >= POSE_SIZE:
            limit = _MAX_APPEARANCE_DEVIATIONS
        else:
            limit = np.inf
        out[j] = min(max(parameters[j] + step_length * step[j], -limit), limit)
    out[5] = min(max(out[5], _MIN_SCALE), _MAX_SCALE)
    return out


@jit
def _fit_points(
    instance: Instance, target: np.ndarray, damping: np.ndarray, gram: np.ndarray
) -> np.ndarray:
    """Return the parameters of `instance` that best fit the x and y of the points `target`.

    z is ignored, because landmark files have none. `gram` is a scratch buffer.
    """
    mean_shape = instance.shape_model[0]
    points = instance.points
    jacobian = instance.point_jacobian

    # Start from the closed-form 2D similarity: translation, roll and scale.
    parameters = np.zeros(len(damping))
    dot_product = 0.0
    cross_product = 0.0
    sum_of_squares = 0.0
    for i in range(len(mean_shape)):
        parameters[3] += target[i, 0] / len(mean_shape)
        parameters[4] += target[i, 1] / len(mean_shape)
        dot_product += mean_shape[i, 0] * target[i, 0] + mean_shape[i, 1] * target[i, 1]
        cross_product += mean_shape[i, 0] * target[i, 1] - mean_shape[i, 1] * target[i, 0]
        sum_of_squares += mean_shape[i, 0] * mean_shape[i, 0] + mean_shape[i, 1] * mean_shape[i, 1]
    parameters[2] = np.arctan2(cross_product, dot_product)
    parameters[5] = np.hypot(cross_product, dot_product) / sum_of_squares

    for _ in range(_INITIALIZATION_STEPS):
        compute_points(instance.shape_model, parameters, points, jacobian)
        for i in range(len(jacobian)):
            jacobian[i, -1] = points[i // 2, i % 2] - target[i // 2, i % 2]
        compute_gram_matrix(jacobian, gram)
        # The appearance's damping is also the Hessian of its zero-mean prior; add the gradient.
        for j in range(POSE_SIZE, len(parameters)):
            gram[-1, j] += _POINT_VARIANCE * parameters[j]
        step = solve_damped_step(gram, damping, _POINT_VARIANCE)
        parameters = _apply_step(parameters, step, 1.0)
    return parameters


@jit
def _search_offline(
    instance: Instance,
    image: np.ndarray,
    initial_parameters: np.ndarray,
    inverse_jacobian: np.ndarray,
    step_count: int,
) -> np.ndarray:
    """Take `step_count` full steps with the learned `inverse_jacobian`, and return the parameters.

    Full steps can leave a local minimum. If they do not lower the error on `image`, the result is
    `initial_parameters`.
    """
    parameters = initial_parameters
    step = np.empty(len(parameters))
    initial_error = evaluate_instance(instance, image, initial_parameters)
    error = initial_error
    for _ in range(step_count):
        displacement = sum_weighted_rows(inverse_jacobian, instance.residual)
        for j in range(len(step)):
            step[j] = -displacement[j]
        parameters = _apply_step(parameters, step, 1.0)
        error = evaluate_instance(instance, image, parameters)
    return parameters if error < initial_error else initial_parameters


@jit
def _search_online(
    instance: Instance,
    image: np.ndarray,
    parameters: np.ndarray,
    damping: np.ndarray,
    matrices: tuple,
    max_steps: int,
) -> np.ndarray:
    """Refine `parameters` by up to `max_steps` damped steps with the exact Jacobian on `image`.

    Every accepted step lowers the error. `matrices` holds the Jacobian of the modelled texture,
    and scratch buffers for the residual's Jacobian and its Gram matrix.
    """
    texture_jacobian, jacobian, gram = matrices
    error = evaluate_instance(instance, image, parameters)
    for _ in range(max_steps):
        compute_residual_jacobian(
            instance.mesh, instance.point_jacobian, instance.samples, texture_jacobian, jacobian
        )
        for i in range(len(jacobian)):
            jacobian[i, -1] = instance.residual[i]
        compute_gram_matrix(jacobian, gram)
        step = solve_damped_step(gram, damping, _DAMPING * len(jacobian))
        previous_error = error
        for step_length in _STEP_LENGTHS:
            trial_parameters = _apply_step(parameters, step, step_length)
            trial_error = evaluate_instance(instance, image, trial_parameters)
            if trial_error < error:
                parameters = trial_parameters
                error = trial_error
                break
        if not error < (1 - _RELATIVE_TOLERANCE) * previous_error:
            break
    return parameters
