"""The URLs of stores that a cluster shares."""

import pytest

from fera_dist.errors import InputError, SetupError
from fera_dist.store import Store


@pytest.mark.parametrize(
    "url",
    [
        "s3://id:hunter2@faces/store",
        "s3://id:a/hunter2@faces/store",
        "s3://hunter2@faces/store",
        "s3://faces/store?secret=hunter2",
        "s3:/id:hunter2@faces/store",
        "s3://",
    ],
)
def test_store_url_with_credential_raises_without_quoting_it(url):
    with pytest.raises(InputError) as error:
        Store(url)
    assert "hunter2" not in str(error.value)


def test_store_location_variants_are_normalized_or_rejected(tmp_path):
    assert Store(" S3://faces/me@lab/ ").location == "s3://faces/me@lab"
    assert Store(f"file://{tmp_path}").location == Store(tmp_path).location
    with pytest.raises((InputError, SetupError), match="s4://faces"):
        Store("s4://faces").prepare()
