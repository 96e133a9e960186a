import numpy as np
import pytest
from sklearn.decomposition import PCA

from fera_dist.errors import InputError
from fera_dist.geometry.pca import fit_pca


@pytest.mark.parametrize("shape", [(200, 12), (15, 300)])
@pytest.mark.parametrize(("limit", "n_components"), [({"variance": 0.8}, 0.8), ({"count": 5}, 5)])
def test_fit_pca_random_data_matches_scikit_learn(shape, limit, n_components):
    X = np.random.default_rng(0).normal(7, np.linspace(1, 4, shape[1]), shape)
    expected = PCA(n_components, svd_solver="full").fit(X)
    pca = fit_pca(X, **limit)
    np.testing.assert_allclose(pca.components, expected.components_, atol=1e-9)
    np.testing.assert_allclose(pca.deviations**2, expected.explained_variance_)
    np.testing.assert_allclose(pca.project_samples(X), expected.transform(X), atol=1e-8)


def test_fit_pca_rank_deficient_data_omits_zero_variance_components():
    X = np.random.default_rng(0).normal(size=(4, 30))
    pca = fit_pca(X, count=40)
    assert len(pca.components) == 3
    reconstructed = pca.mean + pca.project_samples(X) @ pca.components
    np.testing.assert_allclose(reconstructed, X)
    assert fit_pca(np.full((7, 3), 0.1), variance=0.95).components.shape == (0, 3)


def test_fit_pca_nan_raises_input_error():
    with pytest.raises(InputError, match="finite"):
        fit_pca(np.array([[1.0, np.nan], [2.0, 3.0]]))
