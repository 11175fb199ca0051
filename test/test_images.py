import struct
from contextlib import suppress

import drivers
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ego_pose_ros import InputError
from ego_pose_ros.messages import fields, images
from ego_pose_ros.messages.topics import COMPRESSED_IMAGE, IMAGE
from ego_pose_ros.messages.typestore import build

NOISE = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
ROWS, COLUMNS = np.indices((24, 40))
SMOOTH = np.dstack([170 + 2 * COLUMNS, 90 + ROWS, 45 + ROWS - COLUMNS]).astype(np.uint8)
JPEG, PNG = (drivers.compressed({}, SMOOTH, codec) for codec in ("jpeg", "png"))


def read(content):
    return images.read_rgb(build(IMAGE if "encoding" in content else COMPRESSED_IMAGE, content))


def patched(content, marker, offset, replacement):
    data = bytearray(content["data"])
    at = data.index(marker) + offset
    data[at : at + len(replacement)] = replacement
    return content | {"data": np.frombuffer(data, np.uint8)}


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize("encoding", drivers.ENCODINGS)
def test_every_encoding_gives_the_picture(encoding, padding):
    expected = SMOOTH[..., [1, 1, 1]] if encoding in drivers.GREY else SMOOTH
    found = read(drivers.raw({}, SMOOTH, encoding, padding))
    assert found.dtype == np.uint8
    lossy = encoding in drivers.YUV + drivers.BAYER
    np.testing.assert_allclose(found.astype(int), expected, atol=4 * lossy)


def test_big_endian_values_are_turned_round():
    content = images.image({}, drivers.pixels(NOISE, "rgb16").astype(">u2"), "rgb16")
    np.testing.assert_array_equal(read(content | {"is_bigendian": 1}), NOISE)


@pytest.mark.parametrize("encoding", ["bgr8", "bgra8", "bgr16", "bayer_rggb8", "bayer_gbrg16"])
def test_png_keeps_its_colours(encoding):
    found = read(drivers.compressed({}, SMOOTH, "png", encoding))
    np.testing.assert_allclose(found.astype(int), SMOOTH, atol=4 * (encoding in drivers.BAYER))


def test_jpeg_keeps_its_colours_and_its_rows():
    ours = images.compressed_image({}, SMOOTH)
    np.testing.assert_allclose(read(ours).astype(int), SMOOTH, atol=4)
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)
    turned = b"\xff\xd8\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + bytes(ours["data"][2:])
    for changes in ({"data": bytearray(turned)}, {"format": "bayer_rggb8; jpeg compressed bgr8"}):
        np.testing.assert_array_equal(read(ours | changes), read(ours))


@pytest.mark.parametrize(("size", "decoded"), [(512, 256), (2048, 256), (1022, 511), (256, 256)])
def test_jpeg_is_decoded_at_the_detail_that_is_wanted(rig, size, decoded):
    red = np.full((size, size, 3), (200, 30, 10), np.uint8)
    message = build(COMPRESSED_IMAGE, images.compressed_image(fields.Frames().header("x", 7), red))
    frame = images.PairDecoder(rig, rig.lenses[0].fx / 2)(None, message)
    np.testing.assert_allclose(frame.right, red[:decoded, :decoded], atol=3)
    assert (frame.stamp_ns, frame.left.any()) == (7, False)


@pytest.mark.parametrize(
    "content",
    [
        images.image({}, NOISE, "rgb8") | {"data": NOISE.ravel()[:-1]},
        images.image({}, NOISE, "rgb8") | {"step": 29},
        images.image({}, NOISE[..., 0], "nv21"),
        images.image({}, NOISE, "hsv"),
        {"encoding": ""},
        {"format": "h264", "data": NOISE.ravel()},
        JPEG | {"data": JPEG["data"][:-40]},
        PNG | {"data": PNG["data"][:-40]},
        {},
    ],
)
def test_undecodable_images_are_refused(content):
    with pytest.raises(InputError, match="Cannot decode"):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        images.image({}, NOISE, "rgb8") | {"width": 30000, "height": 20000},
        patched(JPEG, b"\xff\xc0", 5, struct.pack(">HH", 20000, 30000)),
        patched(PNG, b"IHDR", 4, struct.pack(">II", 30000, 20000)),
    ],
)
def test_images_past_the_limit_are_refused_before_they_are_decoded(content):
    with pytest.raises(InputError, match=r"30000x20000.* at most 8192"):
        read(content)


@given(st.sampled_from([JPEG, PNG]), st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_never_crashes_the_decoder(rig, content, offset, damage):
    message = build(COMPRESSED_IMAGE, patched(content, b"", offset, damage))
    with suppress(InputError):
        assert images.PairDecoder(rig, 100)(message, None).left.shape[2] == 3
