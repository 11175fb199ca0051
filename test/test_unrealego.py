import json
import shutil

import numpy as np
import pytest
import unrealego_trees as trees
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ego_pose_ros import InputError
from ego_pose_ros.geometry.calibration import format_rig
from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.geometry.transforms import apply, rigid
from ego_pose_ros.recordings import unrealego
from ego_pose_ros.recordings.unrealego import open_sequence, read_split
from ego_pose_ros.recordings.unrealego.labels import fit_rigid

KINDS = pytest.mark.parametrize("kind", ["1", "2", "rw"])
SCORED = [JOINT[name] for name in unrealego.BENCHMARK_JOINTS]


@KINDS
def test_a_sequence_gives_back_the_recording_it_was_made_from(tmp_path, truth, kind):
    folder = trees.write_set(tmp_path, truth, kind, 12)
    (listed,) = read_split(trees.split_file(tmp_path, kind))
    sequence = open_sequence(folder)
    assert unrealego.is_sequence(folder) and not unrealego.is_sequence(folder.parent)
    assert listed == sequence
    assert (sequence.real, sequence.category, str(sequence.name)) == (
        (True, None, trees.REAL_MOTION) if kind == "rw" else (False, "023 dancing", trees.MOTION)
    )
    assert [(f.stamp_ns, *f.left[0, 0], *f.right[0, 0]) for f in sequence.frames()] == [
        (40_000_000 * n, n, 0, 0, n, 1, 0) for n in range(12)
    ]

    labels, points = sequence.labels(), truth["positions"][:12]
    given = [*SCORED, JOINT["pelvis"]] if kind == "rw" else list(range(22))
    np.testing.assert_allclose(labels.positions[:, given], points[:, given], atol=1e-6)
    assert np.isfinite(labels.positions).all(axis=(0, 2)).sum() == len(given)
    poses = truth["map_from_helmet"][:12] * (np.nan if kind == "rw" else 1)
    np.testing.assert_allclose(labels.map_from_helmet, poses, atol=1e-5)

    joints = trees.label(truth, 0, kind)["joints"]
    wrist = joints[trees.NAMES["left_wrist"][kind == "rw"]]
    local = np.array([wrist["camera_left_pts3d"], wrist["camera_right_pts3d"]])
    pixels = sequence.rig().project(points[0])[:, JOINT["left_wrist"]]
    np.testing.assert_allclose(pixels, trees.lens(32).project(local), atol=0.02)


def test_the_real_set_has_a_floor_where_it_gives_one(tmp_path, truth):
    folder = trees.write_set(tmp_path, truth, "rw", 1)
    (path,) = tmp_path.rglob("frame_0.json")
    trees.save(path, trees.label(truth, 0, "rw") | {"ground_z_value": 0})
    poses = open_sequence(folder).labels().map_from_helmet
    np.testing.assert_allclose(poses, truth["map_from_helmet"][:1], atol=1e-5)


def test_synthetic_images_need_neither_labels_nor_a_calibration(tmp_path, truth):
    folder = trees.write_set(tmp_path, truth, "2", 1)
    shutil.rmtree(tmp_path / "UnrealEgoData2_test_pose")
    (tmp_path / "fisheye_calibration_UEP.json").unlink()
    rig = open_sequence(folder).rig()
    # Straight ahead of the left camera and below it, at angles whose radii the authors' lens gives.
    angles = np.radians([10, 30, 45, 60, 75])
    points = np.stack([np.sin(angles), np.full(5, 0.06), -np.cos(angles)], axis=1)
    expected = [(511.118, 510.873 + radius) for radius in (89.3, 256.7, 363.1, 444.9, 501.1)]
    np.testing.assert_allclose(rig.project(points)[0], expected, atol=0.3)
    with pytest.raises(InputError, match=r"no labels.*_pose"):
        open_sequence(folder).labels()


def test_calibration_files_replace_the_lenses_or_the_whole_rig(tmp_path, truth, rig):
    sequence = open_sequence(trees.write_set(tmp_path, truth, "rw", 1))
    files = [path.rename(tmp_path / path.name[-21:]) for path in sorted(tmp_path.glob("*.json"))]
    with pytest.raises(InputError, match=r"fisheye_calib_unrealego_rw_left_scaramuzza\.json"):
        sequence.rig()
    # An affine term that rolls the image by 0.01 radians.
    trees.save(files[1], trees.scaramuzza(32) | {"affine": [1, -0.01, 0.01]})
    local = trees.camera_from_helmet(True)[1] @ (0.3, 0.2 + trees.BASELINE / 2, -0.5)
    expected = [[1, -0.01], [0.01, 1]] @ (trees.lens(32).project(local) - 15.5) + 15.5
    pixel = sequence.rig(files).project(np.array([[0.3, 0.2, -0.5]]))[1, 0]
    np.testing.assert_allclose(pixel, expected, atol=0.01)

    (tmp_path / "rig.yaml").write_text(format_rig(rig))
    assert format_rig(sequence.rig([tmp_path / "rig.yaml"])) == format_rig(rig)


def test_labels_alone_can_be_read_and_lead_to_the_images(tmp_path, truth):
    trees.write_set(tmp_path, truth, "2", 3)
    folder = next(tmp_path.rglob("json")).parent
    assert len(list(open_sequence(folder).frames())) == 3
    shutil.rmtree(tmp_path / "UnrealEgoData2_test_rgb")
    (sequence,) = read_split(tmp_path / "test.txt")
    assert sequence.labels().stamps.tolist() == [0, 0.04, 0.08]
    with pytest.raises(InputError, match=r"no images.*_rgb"):
        next(sequence.frames())


@pytest.mark.parametrize("name", ["camera_right/final_1.png", "frame_1.json"])
@pytest.mark.parametrize("kept", [None, 0, 60])
def test_a_missing_or_damaged_file_is_named(tmp_path, truth, name, kept):
    sequence = open_sequence(trees.write_set(tmp_path, truth, "2", 3))
    (path,) = tmp_path.rglob(name)
    path.unlink() if kept is None else path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=name):
        list(sequence.frames()), sequence.labels()


@pytest.mark.parametrize("value", [None, [1, 2], [1, 2, None], [1, [2, 3], 4], "far", [1, 2, 1e99]])
def test_a_bad_point_is_named(tmp_path, truth, value):
    folder = trees.write_set(tmp_path, truth, "1", 1)
    label = trees.label(truth, 0, "1")
    label["joints"]["calf_r"]["camera_left_pts3d"] = value
    trees.save(folder / "json/frame_0.json", label)
    with pytest.raises(InputError, match=r"frame_0\.json.*calf_r\.camera_left_pts3d"):
        open_sequence(folder).labels()


def test_split_files_as_users_save_them(tmp_path, truth):
    folder = trees.write_set(tmp_path, truth, "2", 1)
    trees.write_set(tmp_path, truth, "1", 1)
    split = tmp_path / "validation.txt"
    windows = "D:\\UnrealEgoData2\\" + trees.MOTION.replace("/", "\\")
    split.write_text(f"\ufeff{windows} \r\n\r\n{trees.MOTION}/\r\n")
    assert [sequence.path for sequence in read_split(split)] == [folder]
    split.write_text(f"./UnrealEgoData/{trees.MOTION}")
    assert next(read_split(split)).path == tmp_path / "UnrealEgoData" / trees.MOTION
    for line in ("Loft/Night/gone", f"../UnrealEgoData2_test_rgb/Loft/../{trees.MOTION}"):
        split.write_text(f"{trees.MOTION}\n{line}")
        with pytest.raises(InputError, match="Line 2 of"):
            read_split(split)


def test_metashape_depth_needs_both_views(tmp_path, truth):
    folder = trees.write_set(tmp_path, truth, "2", 1)
    assert open_sequence(folder).depth(4) is None
    depths, masks = np.random.default_rng(0).integers(256, size=(2, 2, 8, 8), dtype=np.uint8)
    trees.write_depth(tmp_path, 4, depths, masks)
    trees.write_depth(tmp_path, 5, depths[:1], masks)
    np.testing.assert_array_equal(open_sequence(folder).depth(4), (depths, masks))
    assert open_sequence(folder).depth(5) is None
    trees.write_depth(tmp_path, 4, masks, depths, "other")
    with pytest.raises(InputError, match="heatmaps, other"):
        open_sequence(folder).depth(4)


@pytest.mark.parametrize(("kind", "root"), [("2", "UnrealEgoData2"), ("rw", "UnrealEgoData_rw")])
def test_true_poses_are_predicted_as_the_labels_device_points(tmp_path, truth, kind, root):
    sequence = open_sequence(trees.write_set(tmp_path, truth, kind, 4))
    positions = truth["positions"][:4].copy()
    positions[[0, 2]] = np.nan
    folder = unrealego.write_predictions(tmp_path / "out", sequence, positions)
    assert folder == tmp_path / f"out/{root}_test_pose" / sequence.name / "json"
    for number, source in enumerate([1, 1, 1, 3]):
        written = json.loads((folder / f"frame_{number}.json").read_text())
        joints = trees.label(truth, source, kind)["joints"]
        assert len(written) == 16
        for name, point in written.items():
            assert point == pytest.approx(joints[name]["device_pts3d"], abs=1e-3)
    back = unrealego.read_predictions(folder, sequence)
    np.testing.assert_allclose(back[3], positions[3, SCORED], atol=1e-5)


@pytest.mark.parametrize("kind", ["2", "rw"])
def test_predictions_never_replace_or_hide_the_labels(tmp_path, truth, kind):
    folder = trees.write_set(tmp_path, truth, kind, 1)
    with pytest.raises(InputError, match="labels"):
        unrealego.write_predictions(tmp_path, open_sequence(folder), truth["positions"][:1])
    assert np.isfinite(open_sequence(folder).labels().positions[0, SCORED]).all()


@given(st.integers(0, 2**32 - 1))
def test_a_rigid_fit_finds_the_transform_and_rejects_a_mirror(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(16, 3))
    transform = rigid(Rotation.from_rotvec(rng.normal(size=3)).as_matrix(), rng.normal(size=3))
    np.testing.assert_allclose(fit_rigid(points, apply(transform, points))[0], transform, atol=1e-9)
    assert fit_rigid(points, -points)[1] == np.inf
