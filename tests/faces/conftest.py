import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut


@pytest.fixture(scope="session")
def head_image():
    """A 200 x 200 RGB image of a face whose eyes are 43 pixels apart."""
    return np.ascontiguousarray(astronaut()[10:210, 125:325])


@pytest.fixture(scope="session")
def draw_heads(head_image):
    """A function that draws `head_image` at each (left, top, side) on a grey image of `size`."""

    def draw_heads(*boxes, size=(480, 300)):
        image = Image.new("RGB", size, (120, 120, 120))
        for left, top, side in boxes:
            resized_head = Image.fromarray(head_image).resize((side, side), Image.LANCZOS)
            image.paste(resized_head, (left, top))
        return np.array(image)

    return draw_heads
