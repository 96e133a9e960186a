"""The descriptor transformers, against scikit-learn's checks and the array functions."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import fera_dist
from fera_dist import LBP, LBPTOP, LGBP, LGBPTOP, Bank
from fera_dist.errors import InputError

SMALL_BANK = Bank((1.5,), 2)


class TabularInputMixin:
    """Converts each row to images, because scikit-learn's checks supply only 2-D arrays."""

    def _validate_samples(self, X):
        sample_shape = (3, 6, 6) if self._is_temporal else (6, 6)
        grey_levels = (X.astype(float) * 37 % 256).astype(np.uint8)
        samples = np.stack([np.resize(row, sample_shape) for row in grey_levels])
        return super()._validate_samples(samples)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


class TabularLBP(TabularInputMixin, LBP): ...


class TabularLBPTOP(TabularInputMixin, LBPTOP): ...


class TabularLGBP(TabularInputMixin, LGBP): ...


class TabularLGBPTOP(TabularInputMixin, LGBPTOP): ...


@parametrize_with_checks(
    [
        TabularLBP(grid=1),
        TabularLBPTOP(grid=1),
        TabularLGBP(grid=1, bank=SMALL_BANK),
        TabularLGBPTOP(grid=1, bank=SMALL_BANK),
    ]
)
def test_transformer_sklearn_check_passes(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("transformer_class", "function_name"),
    [(LBP, "lbp"), (LGBP, "lgbp"), (LBPTOP, "lbp_top"), (LGBPTOP, "lgbp_top")],
)
def test_fit_transform_shuffled_samples_matches_array_function(transformer_class, function_name):
    frames = np.random.default_rng(0).integers(256, size=(12, 20, 24), dtype=np.uint8)
    array_function = getattr(fera_dist, function_name)
    if function_name.endswith("top"):
        expected = array_function(frames, grid=2, stride=2)
        samples = fera_dist.windows(frames, stride=2)
    else:
        expected = array_function(frames, grid=2)
        samples = frames
    permutation = np.random.default_rng(1).permutation(12)
    transformer = transformer_class(grid=2).set_output(transform="pandas")
    features = transformer.fit_transform(samples[permutation].astype(float))
    np.testing.assert_array_equal(features, expected[permutation])
    assert features.columns[60] == "XY_filter0_row0_column1_bin1"


def test_fit_temporal_transformer_on_single_frames_raises():
    with pytest.raises(InputError, match=r"fera_dist\.windows"):
        LBPTOP().fit(np.zeros((6, 16, 16), np.uint8))


def test_transform_fractional_grey_levels_raises():
    with pytest.raises(InputError, match="integer grey levels"):
        LBP().transform(np.full((6, 16, 16), 0.5))
