from functools import cache

import pytest

from tests.support.video_clips import CLIP_SPECS


@pytest.fixture(scope="session")
def get_clip_path(tmp_path_factory):
    """Return a function from a name in `CLIP_SPECS` to the path of that 60-frame video.

    Each video is written once, and tests must not modify it.
    """
    directory = tmp_path_factory.mktemp("clips")
    return cache(lambda name: CLIP_SPECS[name].write_file(directory))
