"""Ranges from one stereo pair, of a textured plane below the helmet."""

import numpy as np
import pytest

from ego_pose_ros.geometry.dense_range import dense_range
from ego_pose_ros.geometry.patch_range import patch_range
from ego_pose_ros.geometry.virtual import (
    HELMET_FROM_VIEW,
    VIEW_ANGLE,
    camera_centres,
    depth_rays,
    virtual_lens,
)


def plane(baseline, drop):
    rays = virtual_lens(192).rays(VIEW_ANGLE) @ HELMET_FROM_VIEW.T
    waves = np.random.default_rng(0).normal(0, 30 / drop, (3, 40))
    views = []
    for centre in camera_centres(baseline):
        points = centre + rays * drop / np.maximum(-rays[..., 2:], 0.1)
        views.append(np.nan_to_num(128 + 9 * np.sin(points @ waves).sum(-1, keepdims=True)))
    return np.uint8(np.clip(views, 0, 255)).repeat(3, -1)


def test_dense_range_finds_the_plane_from_both_cameras():
    found, down = dense_range(plane(0.1, 0.6), 0.1, 24), -depth_rays(24)[..., 2]
    errors = np.abs(found * down / 0.6 - 1)[:, down > 0.7]
    assert np.median(errors, axis=1).max() < 0.03 and not found[:, 0, 0].any()


@pytest.mark.parametrize(("baseline", "drop", "guess"), [(0.06, 0.4, 1.3), (0.16, 0.7, 0.8)])
def test_a_patch_corrects_a_wrong_range_whatever_each_cameras_gain(baseline, drop, guess):
    points = np.array([[0, 0, -1], [0.3, 0.4, -1], [-0.2, -0.5, -1]]) * drop
    offsets = points - camera_centres(baseline)[:, None]
    ranges, views = np.linalg.norm(offsets, axis=-1), plane(baseline, drop)
    views[1] = 0.7 * views[1] + 20
    found = patch_range(views, offsets / ranges[..., None], np.log(guess * ranges), baseline)
    np.testing.assert_allclose(guess * np.exp(found[..., 0]), 1, atol=0.03)
    assert found[..., 1].min() > 0.85


def test_a_blank_patch_has_no_correlation_even_at_the_rim():
    rays = np.array([[[0.0, 1, 0], [0, 0, 1], [0, 0, -1]]] * 2)
    found = patch_range(np.full((2, 192, 192, 3), 0, np.uint8), rays, np.zeros((2, 3)), 0.1)
    assert np.isfinite(found).all() and not found[..., 1].any()
