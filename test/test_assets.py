"""Garments, textures, and whole runs of `ego-pose assets`."""

import csv
import sys

import cv2
import numpy as np
import pytest
from captures import (
    about,
    bvh,
    save,
    skeleton,
    travel,
)

from ego_pose_ros.errors import InputError
from ego_pose_ros.simulation.assets import Z_UP, Assets
from ego_pose_ros.sources import build
from ego_pose_ros.sources.bodies import BODY_VERTICES
from ego_pose_ros.sources.bvh import parse_bvh
from ego_pose_ros.sources.garments import read_garment, wardrobe
from ego_pose_ros.sources.photos import write_textures
from ego_pose_ros.sources.retargeting import to_generic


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
