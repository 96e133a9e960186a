import sys

from numpy.testing import assert_array_equal
from skimage.data import astronaut

from fera_dist.faces import find_faces


def test_find_faces_profiler_retaining_stack_frames_gives_same_landmarks():
    """Dask's workers sample their stacks by default, which keeps local arrays alive."""
    expected = find_faces(astronaut())[0].landmarks
    stack_frames = []
    sys.setprofile(lambda frame, event, argument: stack_frames.append(frame))
    try:
        actual = find_faces(astronaut())[0].landmarks
    finally:
        sys.setprofile(None)
    assert_array_equal(actual, expected)
