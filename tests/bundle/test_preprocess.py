import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgenet.bundle.preprocess import Preprocess

sides = st.integers(1, 700)


@given(sides, sides, st.integers(1, 64), st.integers(1, 64), st.sampled_from(["crop", "stretch"]))
def test_any_frame_gives_the_input_size_and_keeps_a_flat_colour(height, width, rows, columns, resize):
    frame = np.full((height, width, 3), (3, 120, 250), np.uint8)
    fitted = Preprocess(size=(rows, columns), resize=resize, interpolation="cubic")(frame)
    assert fitted.shape == (rows, columns, 3)
    assert np.abs(fitted - np.int16([3, 120, 250])).max() <= 1


@pytest.mark.parametrize("size", [(1080, 1920), (2160, 3840), (100, 3000)])
def test_one_pixel_stripes_average_out(size):
    frame = np.zeros((*size, 3), np.uint8)
    frame[:, ::2] = 254
    assert np.abs(Preprocess(size=(224, 224), resize="stretch")(frame) - np.int16(127)).max() <= 1


@pytest.mark.parametrize(("name", "method"), [("linear", Image.BILINEAR), ("cubic", Image.BICUBIC)])
@given(st.integers(65, 900), st.integers(65, 900))
def test_shrinking_stays_close_to_pillow(name, method, height, width):
    coarse = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    frame = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    ours = Preprocess(size=(64, 64), resize="stretch", interpolation=name)(frame)
    # The picture is steep, and odd sides may shift it by half a pixel.
    assert np.abs(ours - np.int16(Image.fromarray(frame).resize((64, 64), method))).mean() < 8


@given(sides, sides, st.sampled_from(["letterbox", "letterbox-top-left"]))
def test_a_letterboxed_frame_lies_where_its_placement_says(height, width, resize):
    preprocess = Preprocess(size=(48, 64), resize=resize, pad_value=114)
    rows, columns = np.nonzero(preprocess(np.zeros((height, width, 3), np.uint8))[..., 0] == 0)
    spare = 64 - (np.ptp(columns) + 1), 48 - (np.ptp(rows) + 1)
    expected = (spare[0] // 2, spare[1] // 2) if resize == "letterbox" else (0, 0)
    assert (columns.min(), rows.min()) == preprocess.placement(height, width).offset == expected


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 7), st.integers(1, 7), st.booleans())
def test_a_whole_ratio_gives_what_interpolating_does(height, width, down, across, cubic):
    frame = np.random.default_rng(0).integers(0, 256, (height * down, width * across, 3), np.uint8)
    name, method = ("cubic", cv2.INTER_CUBIC) if cubic else ("linear", cv2.INTER_LINEAR)
    preprocess = Preprocess(size=(height, width), resize="stretch", antialias=False, interpolation=name)
    assert np.array_equal(preprocess(frame), cv2.resize(frame, (width, height), interpolation=method))
