import csv
import sys
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ego_pose_ros.errors import InputError
from ego_pose_ros.simulation.assets import Z_UP, Assets
from ego_pose_ros.sources import build
from ego_pose_ros.sources.bodies import BODY_VERTICES
from ego_pose_ros.sources.bvh import parse_bvh
from ego_pose_ros.sources.garments import read_garment, wardrobe
from ego_pose_ros.sources.motions import write_motions
from ego_pose_ros.sources.photos import write_textures
from ego_pose_ros.sources.retargeting import NAMES, OFFSETS, PARENTS, to_generic

# Arm: collar, upper, lower, hand. Leg: thigh, calf, foot.
NAMINGS = {
    "cmu": "{side}Shoulder {side}Arm {side}ForeArm {side}Hand {side}UpLeg {side}Leg {side}Foot",
    "mixamo": " ".join(
        "mixamorig7:{side}" + part
        for part in ("Shoulder", "Arm", "ForeArm", "Hand", "UpLeg", "Leg", "Foot")
    ),
    "biovision": "{side}Collar {side}Shoulder {side}Elbow {side}Wrist {side}Hip {side}Knee "
    "{side}Ankle",
    "poser": "{s}Collar {s}Shldr {s}ForeArm {s}Hand {s}Thigh {s}Shin {s}Foot",
    "unreal": "clavicle_{s} upperarm_{s} lowerarm_{s} hand_{s} thigh_{s} calf_{s} foot_{s}",
}
ROLES = ("collar", "upperarm", "lowerarm", "hand", "thigh", "calf", "foot")
BONES = [
    (f"{a}_{side}", f"{b}_{side}")
    for side in "lr"
    for a, b in (ROLES[1:3], ROLES[2:4], ROLES[4:6], ROLES[5:7])
]
LEG_METRES = 0.82
Z_UP_FROM_Y_UP = Rotation.from_euler("x", 90, degrees=True)
SAME_AXES = Rotation.identity()


def skeleton(naming="cmu", droop=0.0, splay=0.0):
    """Role: (name, parent's role, offset), in metres with y up, the arms `droop` degrees down."""
    joints = {
        "pelvis": ("Hips", None, (0, 0, 0)),
        "spine": ("Abdomen", "pelvis", (0, 0.1, 0)),
        "chest": ("Chest", "spine", (0, 0.2, 0)),
        "neck": ("Neck", "chest", (0, 0.2, 0)),
        "head": ("Head", "neck", (0, 0.1, 0)),
    }
    for side, sign in (("Left", 1), ("Right", -1)):
        s = side[0].lower()
        names = NAMINGS[naming].format(side=side, s=s).split()
        arm = np.array([sign * np.cos(np.radians(droop)), -np.sin(np.radians(droop)), 0]) * 0.27
        leg = np.array([sign * np.sin(np.radians(splay)), -np.cos(np.radians(splay)), 0])
        offsets = [(sign * 0.03, 0.15, 0), (sign * 0.15, 0, 0), arm, arm, (sign * 0.09, 0, 0)]
        offsets += [leg * LEG_METRES / 2] * 2
        parents = ["chest", *(f"{role}_{s}" for role in ROLES[:-1])]
        parents[4] = "pelvis"
        for role, *joint in zip(ROLES, names, parents, offsets, strict=True):
            joints[f"{role}_{s}"] = joint
    return joints


def bvh(joints, path, turns=None, fps=25, unit=100.0, order="ZYX", axes=SAME_AXES):
    """The text for a pelvis path (T, 3) in metres, and local Rotations by role."""
    lines, columns = ["HIERARCHY"], [axes.apply(np.array(path, float)) * unit]

    def write(role):
        name, parent, offset = joints[role]
        channels = " ".join(f"{axis}rotation" for axis in order)
        channels = f"3 {channels}" if parent else f"6 Xposition Yposition Zposition {channels}"
        x, y, z = axes.apply(np.array(offset, float)) * unit
        lines.extend([f"{'JOINT' if parent else 'ROOT'} {name}", "{", f"OFFSET {x} {y} {z}"])
        lines.append(f"CHANNELS {channels}")
        turn = axes * (turns or {}).get(role, Rotation.identity()) * axes.inv()
        columns.append(np.broadcast_to(turn.as_euler(order, degrees=True), (len(path), 3)))
        children = [child for child, joint in joints.items() if joint[1] == role]
        for child in children:
            write(child)
        lines.extend(["}"] if children else ["End Site", "{", "OFFSET 0 0 1", "}", "}"])

    write("pelvis")
    lines += ["MOTION", f"Frames: {len(path)}", f"Frame Time: {1 / fps:.6f}"]
    return "\n".join(lines + [" ".join(f"{v:.6f}" for v in row) for row in np.hstack(columns)])


def travel(speed, seconds=2, fps=25):
    return np.arange(seconds * fps + 1)[:, None] / fps * (0, 0, speed) + (3, 0.9, 5)


def about(axis, degrees):
    return Rotation.from_rotvec(np.multiply.outer(degrees, np.eye(3)["xyz".index(axis)]), True)


def posed(joints, turns):
    """Each joint's rotation and position, by forward kinematics."""
    world = {None: (Rotation.identity(), np.zeros(3))}
    for role, (_, parent, offset) in joints.items():
        turn, place = world[parent]
        local = turns.get(role, Rotation.identity())
        world[role] = (turn * local, place + turn.apply(np.array(offset, float)))
    return world


def posed_generic(quaternions):
    parents = [None, *(NAMES[parent] for parent in PARENTS[1:])]
    joints = dict(zip(NAMES, zip(NAMES, parents, OFFSETS, strict=True), strict=True))
    return posed(joints, dict(zip(NAMES, map(Rotation.from_quat, quaternions), strict=True)))


STANDING = bvh(skeleton(), travel(0)[:2])
seeds = st.integers(0, 2**32 - 1)
orders = st.permutations("XYZ").map("".join)


def test_channels_apply_in_the_order_written():
    capture = parse_bvh(
        "HIERARCHY ROOT my hips{ OFFSET 7 8 9 CHANNELS 3 Zrotation Yposition Xrotation "
        "End Site { OFFSET 0 1 0 } } MOTION Frames: 1 Frame Time: .04 90 2 90"
    )
    assert capture.names == ["my hips"]
    assert capture.translations.tolist() == [[[7, 2, 9]]]
    # x is the inner rotation: it takes y to z, which the outer one leaves alone.
    assert Rotation.from_quat(capture.quaternions[0, 0]).apply((0, 1, 0)) == pytest.approx(
        [0, 0, 1]
    )


@given(seeds, orders, st.sampled_from(["\n", "\r\n", " \t\n\n"]), st.booleans())
def test_the_parser_returns_what_was_written(seed, order, newline, shout):
    rng, joints = np.random.default_rng(seed), skeleton()
    turns = {role: Rotation.from_quat(rng.normal(size=(2, 4))) for role in joints}
    path = rng.normal(size=(2, 3))
    text = bvh(joints, path, turns, order=order).replace("\n", newline)
    capture = parse_bvh(text.upper() if shout else text)
    names = [name.upper() for name in capture.names]
    assert capture.translations[:, 0] == pytest.approx(path * 100, abs=1e-5)
    for role, (name, parent, offset) in joints.items():
        index = names.index(name.upper())
        assert capture.parents[index] == (names.index(joints[parent][0].upper()) if parent else -1)
        assert capture.offsets[index] == pytest.approx(np.multiply(offset, 100))
        error = Rotation.from_quat(capture.quaternions[:, index]) * turns[role].inv()
        assert error.magnitude().max() < 1e-6


@given(seeds)
def test_a_damaged_file_is_refused_or_gives_finite_motion(seed):
    rng = np.random.default_rng(seed)
    for _ in range(5):
        words = STANDING.split()
        spare = ["", "{", "}", "nan", "-1", "0", "1e99", "JOINT", "End", "Head", rng.choice(words)]
        for index in rng.integers(len(words), size=rng.integers(1, 3)):
            words[index] = rng.choice(spare)
        with suppress(InputError):
            assert all(np.isfinite(part).all() for part in to_generic(parse_bvh(" ".join(words))))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("MOTION", "", "lacks MOTION"),
        ("Frames: 2", "Frames: 3", "120 values for 3 frames of 60 channels"),
        ("0.040000", "25", "Frame Time is 25"),
        ("0.040000", "0,04", "bad number"),
        ("300.000000", "nan", "not finite"),
        ("Xposition", "Xscale", "Hips has unknown or repeated channels"),
        ("}\nMOTION", "MOTION", "braces of Hips"),
        ("LeftFoot", "LeftPaw", "known name for foot_l\\."),
        ("OFFSET 0.0 -41.0 0.0", "OFFSET 41.0 0.0 0.0", "does not stand upright"),
        ("OFFSET 27.0 0.0 0.0", "OFFSET 0 0 0", "upperarm_l has no length"),
    ],
)
def test_a_bad_capture_is_refused_with_its_cause(old, new, cause):
    assert old in STANDING
    with pytest.raises(InputError, match=cause):
        to_generic(parse_bvh(STANDING.replace(old, new)))


@given(
    seeds,
    st.sampled_from(list(NAMINGS)),
    st.sampled_from([0, 45, 90]),
    st.sampled_from([0, 20]),
    st.sampled_from([SAME_AXES, Z_UP_FROM_Y_UP, about("y", 180)]),
)
def test_limbs_point_as_captured_for_any_naming_and_rest_pose(seed, naming, droop, splay, axes):
    rng, joints = np.random.default_rng(seed), skeleton(naming, droop, splay)
    turns = {role: Rotation.from_quat(rng.normal(size=4)) for role in joints}
    quaternions, _ = to_generic(parse_bvh(bvh(joints, travel(0)[:1], turns, axes=axes)))
    captured, generic = posed(joints, turns), posed_generic(quaternions[0])
    for start, end in BONES:
        a, b = (pose[end][1] - pose[start][1] for pose in (captured, generic))
        assert a / np.linalg.norm(a) == pytest.approx(b / np.linalg.norm(b), abs=1e-5)
    for role in ("pelvis", "spine", "chest", "neck", "head", "collar_l"):
        assert (captured[role][0] * generic[role][0].inv()).magnitude() < 1e-5


def test_feet_are_flat_once_splayed_legs_are_brought_together():
    turns = {"thigh_l": about("z", -20), "thigh_r": about("z", 20)}
    quaternions, _ = to_generic(parse_bvh(bvh(skeleton(splay=20), travel(0)[:1], turns)))
    assert np.degrees(posed_generic(quaternions[0])["foot_l"][0].magnitude()) < 1


@pytest.mark.parametrize(("fps", "unit"), [(120, 17.7), (30, 100), (12, 1), (25, 1000)])
def test_any_rate_and_unit_become_25_fps_and_metres(fps, unit):
    spin = about("y", np.linspace(10, 410, 2 * fps + 1))
    text = bvh(skeleton(), travel(1.5, fps=fps), {"head": spin}, fps, unit, "YXZ")
    quaternions, root = to_generic(parse_bvh(text))
    assert root - root[0] == pytest.approx(travel(1.5) - travel(1.5)[0], abs=0.002)
    head = Rotation.from_quat(quaternions[:, NAMES.index("head")])
    assert (head * about("y", np.linspace(10, 410, 51)).inv()).magnitude().max() < 0.002


def save(path, text, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, **options)
    return path


def test_faults_are_flagged_and_clips_are_categorised(tmp_path, caplog):
    frames = np.arange(51)
    faults = {
        "upperarm_l": about("z", np.where(frames == 0, 0, -80)),  # a leading T-pose
        "calf_r": about("x", np.where(frames == 30, -35, 0)),
    }
    save(tmp_path / "in/01_01.bvh", bvh(skeleton(), travel(1.2), faults))
    save(
        tmp_path / "in/01_02.BVH", bvh(skeleton(), travel(3)), encoding="utf-8-sig", newline="\r\n"
    )
    save(tmp_path / "in/02_position.bvh", STANDING)
    save(tmp_path / "in/ann/SlowDancing.bvh", STANDING)
    save(tmp_path / "in/ann/empty.bvh", "")
    save(tmp_path / "in/ann/._SlowDancing.bvh", "")
    rows = write_motions(tmp_path / "in", tmp_path / "out")
    assert [(row["performer"], row["category"]) for row in rows] == [
        ("01", "walk"), ("01", "run"), ("02", "other"), ("ann", "dance"),
    ]  # fmt: skip
    assert caplog.text.count("Skipped") == 1
    assert "empty.bvh: It lacks MOTION" in caplog.text
    ok = np.load(tmp_path / "out/s001.npz")["ok"]
    assert np.flatnonzero(~ok).tolist() == [0, 1, 2, 3, 28, 29, 30, 31, 32]


def stick_bodies(count=1, seed=0):
    """Vertex i is at a height of i / 10,000 m, and follows bone 0 below 1 m and bone 1 above."""
    vertices = np.zeros((count, BODY_VERTICES, 3))
    vertices[..., 1] = np.arange(BODY_VERTICES) / 1e4
    return {
        "verts": vertices,
        "joints": np.tile([[0, height, 0] for height in (0.08, 0.5, 0.9, 1.3)], (count, 1, 1)),
        "bones": np.array(["LeftFoot", "LeftLeg", "LeftUpLeg", "Spine1"]),
        "parents": np.array([-1, 0, 1, 2]),
        "tris": np.array([[0, 1, 2]]),
        "skin_idx": (np.arange(BODY_VERTICES) >= 1e4).astype(int)[:, None],
        "skin_w": np.ones((BODY_VERTICES, 1)),
    }


SUIT = """# Made by Ren\u00e9e
basemesh hm08
obj_file My Suit.obj
y_scale 10 20 2.5
verts 0
material suit.mhmat
5000 14000 15000 0.25 0.5 0.25 0.1 -0.2 0.3
5000
14000 # the chest
14001
delete_verts
3 - 5 9
11 - 12
"""
QUAD = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nf 1/1 2/1 3//1 -1\n"


def garment(folder, text=SUIT, mesh=QUAD, name="suit", **options):
    save(folder / "my suit.OBJ", mesh, **options)
    return save(folder / f"{name}.mhclo", text, **options)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("cp1252", "\r")]
)
def test_a_garment_is_read_however_it_was_saved(tmp_path, encoding, newline):
    suit = read_garment(garment(tmp_path, encoding=encoding, newline=newline))
    assert suit["ref"][:2].tolist() == [[5000, 14000, 15000], [5000] * 3]
    assert suit["bary"][:2].tolist() == [[0.25, 0.5, 0.25], [1, 0, 0]]
    assert suit["offset"][0] == pytest.approx([0.1, -0.2, 0.3])
    assert suit["scale"][1].tolist() == [10, 20, 2.5]
    assert np.flatnonzero(suit["hide"]).tolist() == [3, 4, 5, 9, 11, 12]
    assert suit["tris"].tolist() == [[0, 1, 2], [0, 2, 3]]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("hm08", "alpha_7", "base mesh alpha_7"),
        ("My Suit", "other", "other.obj is missing"),
        ("14001", "99999", "Line 10 .*no vertex 99999"),
        ("14001", "1 2 3", "Line 10 .*3 numbers"),
        ("0.5", "0,5", "Line 7"),
        ("2.5", "0", "not positive"),
        ("verts 0", "", "no `verts`"),
        ("v 0 1 0\n", "", "ties 4 vertices, and my suit.OBJ has 3"),
        ("3//1", "5", "Line 6 of my suit.OBJ"),
    ],
)
def test_a_bad_garment_is_refused_with_its_cause(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read_garment(garment(tmp_path, SUIT.replace(old, new), QUAD.replace(old, new)))


def test_garments_are_sorted_by_what_they_cover(tmp_path, caplog):
    ties = {"boots": "0\n1\n2\n3000", "hat": "17000\n17001\n17002\n18000"}
    paths = [garment(tmp_path, name="shoestring dress")] + [
        garment(tmp_path, f"obj_file my suit.obj\nverts 0\n{text}", name=name)
        for name, text in ties.items()
    ]
    garments = {path: read_garment(path) for path in paths}
    arrays = wardrobe(tmp_path, garments, stick_bodies())
    assert arrays["garments"].tolist() == ["outfit00_shoestring_dress", "shoes01_boots"]
    assert "hat.mhclo: It is neither" in caplog.text
    assert arrays["outfit00_shoestring_dress.skin_idx"][0, :2].tolist() == [1, 0]
    assert arrays["outfit00_shoestring_dress.skin_w"][0].tolist() == [0.75, 0.25, 0, 0]
    del garments[paths[0]]
    with pytest.raises(InputError, match="no usable whole outfit"):
        wardrobe(tmp_path, garments, stick_bodies())


def picture(path, grey):
    """A wide image whose central square is one grey."""
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.pad(np.full((8, 8), grey, np.uint8), ((0, 0), (4, 4))))


def test_textures_are_sorted_by_name_and_cropped(tmp_path, caplog):
    files = {"Wood01_1K_Color.PNG": 10, "Wood01_1K_NormalGL.png": 20, "walls/wood.png": 30}
    for name, grey in (files | {"red_brick_floor.png": 40, "IMG_1.png": 50}).items():
        picture(tmp_path / "in" / name, grey)
    save(tmp_path / "in/broken.jpg", "not an image")
    assert write_textures(tmp_path / "in", tmp_path / "out") == 4
    assert "broken.jpg: It is not a readable image" in caplog.text
    greys = {
        kind.name: sorted(cv2.imread(str(path)).mean() for path in kind.iterdir())
        for kind in (tmp_path / "out").iterdir()
    }
    assert greys == {"floor": [10, 40, 50], "wall": [30, 50], "fabric": [50], "ground": [50]}


@pytest.fixture
def command(tmp_path):
    for clip in ("01_01", "01_02", "02_01", "03_01", "04_01"):
        turns = {"pelvis": about("y", np.linspace(0, 300, 51))}
        save(tmp_path / f"motion/{clip}.bvh", bvh(skeleton(), travel(1.2), turns, order="YXZ"))
    garment(tmp_path / "garments")
    picture(tmp_path / "textures/wood.png", 90)
    parts = ("motion", "garments", "textures", "out")
    return ["assets", *(word for part in parts for word in (f"--{part}", tmp_path / part))]


@pytest.fixture
def without_baking(monkeypatch):
    """anny takes a minute to load."""
    monkeypatch.setattr(build, "check_anny", lambda: None)
    monkeypatch.setattr(build, "bake_bodies", stick_bodies)


def test_the_simulator_reads_a_built_folder(cli, command, without_baking, tmp_path):
    cli(*command, "--bodies", 18)
    splits = [Assets(tmp_path / "out", split) for split in ("train", "val", "test")]
    subjects = [{clip["subject"] for clip in assets.clips} for assets in splits]
    assert [len(group) for group in subjects] == [2, 1, 1]
    assert len(set.union(*subjects)) == 4
    assert list(splits[0].garments) == ["outfit00_suit"]
    assert splits[0].atlas.pick("wall", np.random.default_rng(0)) == 3

    with (tmp_path / "out/motion/index.csv").open() as file:
        row = list(csv.DictReader(file))[1]
    performance = splits[0].performance(row)
    quaternions, root = to_generic(parse_bvh((tmp_path / "motion" / row["clip"]).read_text()))
    assert performance.quaternions == pytest.approx(quaternions[..., [*Z_UP, 3]], abs=0.0005)
    assert performance.root == pytest.approx(root[:, Z_UP], abs=0.0006)
    assert performance.usable.all()


@pytest.mark.parametrize(
    ("option", "folder", "cause"),
    [
        ("--motion", "nowhere", "is not a folder"),
        ("--motion", "textures", "has no .bvh file"),
        ("--motion", "bad", "no usable BVH file"),
        ("--garments", "bad", "no usable garment"),
        ("--textures", "bad", "no usable colour image"),
        ("--out", "motion", "is not empty"),
    ],
)
def test_a_refusal_writes_nothing(
    refusal, command, without_baking, tmp_path, option, folder, cause
):
    for suffix in ("bvh", "mhclo", "png"):
        save(tmp_path / f"bad/file.{suffix}", "?")
    before = sorted(tmp_path.rglob("*"))
    assert cause in refusal(*command, option, tmp_path / folder)
    assert sorted(tmp_path.rglob("*")) == before


def test_missing_anny_names_the_extra(refusal, command, monkeypatch):
    monkeypatch.setitem(sys.modules, "anny", None)
    assert "ego_pose_ros[assets]" in refusal(*command)
