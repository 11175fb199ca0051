"""Pictures as camera drivers encode them, written from the formats' definitions."""

import cv2
import numpy as np

from ego_pose_ros.messages import images

BAYER = [f"bayer_{order}{bits}" for order in ("rggb", "bggr", "gbrg", "grbg") for bits in (8, 16)]
YUV = ["yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv12", "nv21"]
GREY = ["mono8", "mono16", "8UC1"]
ENCODINGS = ["rgb8", "bgr8", "rgba8", "bgra8", "rgb16", "bgr16", *GREY, *YUV, *BAYER]
# ITU-R BT.601, in video range.
YUV_FROM_RGB = np.array([[65.5, 128.6, 25.0], [-37.8, -74.2, 112.0], [112.0, -93.8, -18.2]]) / 255


def pixels(rgb, encoding):
    name = encoding.removesuffix("16").removesuffix("8")
    if encoding in YUV:
        y, u, v = np.moveaxis(np.rint(rgb @ YUV_FROM_RGB.T + (16, 128, 128)).astype("u1"), -1, 0)
        chroma = np.stack([v, u] if name == "nv21" else [u, v], -1)[:, ::2].reshape(y.shape)
        if name.startswith("nv"):
            return np.vstack([y, chroma[::2]])
        return np.stack([chroma, y] if name in ("yuv422", "uyvy") else [y, chroma], -1)
    if encoding in GREY:
        values = rgb[..., 1]
    elif encoding in BAYER:
        rows, columns = np.indices(rgb.shape[:2])
        tile = np.reshape(["rgb".index(colour) for colour in name[-4:]], (2, 2))
        values = rgb[rows, columns, tile[rows % 2, columns % 2]]
    else:
        values = np.dstack([rgb, np.full_like(rgb[..., 0], 255)])[
            ..., list(map("rgba".index, name))
        ]
    return values.astype("<u2") * 256 + 100 if encoding.endswith("16") else values


def raw(header, rgb, encoding, padding=0):
    values = pixels(rgb, encoding)
    padded = np.concatenate([values, values[:, :padding]], axis=1)
    return images.image(header, padded, encoding) | {"height": len(rgb), "width": rgb.shape[1]}


def compressed(header, rgb, codec, encoding="bgr8"):
    data = cv2.imencode(f".{codec}", pixels(rgb, encoding))[1].ravel()
    return {"header": header, "format": f"{encoding}; {codec} compressed {encoding}", "data": data}
