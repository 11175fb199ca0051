"""Bags as stock recorders leave them: any storage, split, compressed, or cut off."""

import json
import shutil
import sqlite3
import struct
from contextlib import closing

import lz4.frame
import numpy as np
import pytest
import yaml
from figures import pose_of, walk
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from ego_pose_ros import InputError
from ego_pose_ros.geometry.rig import SIDES
from ego_pose_ros.messages import images
from ego_pose_ros.messages.body import pose_messages
from ego_pose_ros.messages.camera_info import camera_frames, camera_info
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.topics import IMAGE, TYPES
from ego_pose_ros.messages.typestore import build, typestore
from ego_pose_ros.nodes.graph import DEMO_RECORDING
from ego_pose_ros.recordings.bag_reader import Bag
from ego_pose_ros.recordings.bag_writer import BagWriter
from ego_pose_ros.recordings.inputs import open_recording
from ego_pose_ros.recordings.results import holds_no_images, read_result

RIG = DEMO_RECORDING / "rig.yaml"
TOPICS = ("/camera/fisheye1/image_raw", "/camera/fisheye2/image_raw")
PICTURES = np.random.default_rng(0).integers(1, 256, (40, 2, 96, 96, 3), np.uint8)
PERIOD = 40_000_000
MCAP, SQLITE = StoragePlugin.MCAP, StoragePlugin.SQLITE3


def serialised(number, side):
    header = Frames().header(f"camera{side}", number * PERIOD)
    message = build(IMAGE, images.image(header, PICTURES[number, side], "rgb8"))
    return bytes(typestore().serialize_cdr(message, IMAGE))


def record(path, storage, compression=None, numbers=range(40), topics=TOPICS):
    writer = Writer(path, version=8, storage_plugin=storage)
    if compression:
        writer.set_compression(compression, CompressionFormat.ZSTD)
    with writer as bag:
        connections = [bag.add_connection(topic, IMAGE, typestore=typestore()) for topic in topics]
        for number in numbers:
            for index, connection in enumerate(connections):
                bag.write(connection, 10**9 + number * PERIOD, serialised(number, index % 2))
    return next(file for file in path.iterdir() if file.name != "metadata.yaml")


def frames_in(path, **options):
    """How many frames a bag gives. Each must be the one that was recorded."""
    frames = list(open_recording(path, RIG, **options))
    np.testing.assert_array_equal([[f.left, f.right] for f in frames], PICTURES[: len(frames)])
    return len(frames)


@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        (MCAP, CompressionMode.STORAGE),
        (MCAP, CompressionMode.FILE),
        (SQLITE, CompressionMode.FILE),
        (SQLITE, CompressionMode.MESSAGE),
    ],
)
def test_compressed_bags(tmp_path, storage, compression):
    file = record(tmp_path / "bag", storage, compression)
    assert frames_in(tmp_path / "bag") == frames_in(file) == 40
    assert not Bag(tmp_path / "bag").cut


def test_a_humble_bag_has_no_types(tmp_path):
    with closing(sqlite3.connect(record(tmp_path / "bag", SQLITE))) as database:
        database.executescript(
            "DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;"
            "ALTER TABLE topics DROP COLUMN type_description_hash"
        )
    assert frames_in(tmp_path / "bag") == 40
    assert not Bag(tmp_path / "bag").cut


@pytest.mark.parametrize("storage", [MCAP, SQLITE])
def test_split_files_are_read_in_order_with_or_without_metadata(tmp_path, storage):
    bag = tmp_path / "50% of #1?"
    bag.mkdir()
    names = []
    for part in (9, 10, 11):
        file = record(tmp_path / f"{part}", storage, numbers=range(2 * part - 18, 2 * part - 16))
        names.append(file.rename(bag / f"bag_{part}{file.suffix}").name)
    assert frames_in(bag) == 6
    # An MCAP file shows by itself that it is whole.
    assert (f"{names[-1]} ends 0.20 s into the recording" in Bag(bag).cut) == (storage is SQLITE)
    metadata = yaml.safe_load((tmp_path / "9/metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"]["relative_file_paths"] = names
    (bag / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert (frames_in(bag), Bag(bag).cut) == (6, "")


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("share", [0.1, 0.55, 0.93])
@pytest.mark.parametrize(
    ("storage", "compression", "lost"),
    # zstd gives nothing of its last block of 128 kB.
    [(MCAP, None, 1), (MCAP, CompressionMode.STORAGE, 4), (SQLITE, None, 3)],
)
def test_a_cut_bag_is_read_as_far_as_it_goes(
    tmp_path, caplog, storage, compression, lost, share, zeros
):
    file = record(tmp_path / "bag", storage, compression)
    data = file.read_bytes()
    file.write_bytes(data[: int(share * len(data))].ljust(zeros * len(data), b"\0"))
    if share > 0.5:
        (tmp_path / "bag/metadata.yaml").unlink()
    before = {path: path.read_bytes() for path in file.parent.iterdir()}
    count = frames_in(tmp_path / "bag")
    assert share * 40 - lost <= count <= share * 40 + 1
    (warning,) = caplog.messages
    seconds = float(warning.partition(f"cut short: {file.name} ends ")[2].split()[0])
    assert round(seconds / 0.04) in (count - 1, count)
    assert {path: path.read_bytes() for path in file.parent.iterdir()} == before


def test_messages_left_in_a_write_ahead_log(tmp_path):
    file = record(tmp_path / "bag", SQLITE, numbers=range(2))
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        rows = [(side + 1, 10**9 + 2 * PERIOD, serialised(2, side)) for side in range(2)]
        database.executemany("INSERT INTO messages(topic_id, timestamp, data) VALUES(?,?,?)", rows)
        database.commit()
        shutil.copytree(file.parent, tmp_path / "left", ignore=shutil.ignore_patterns("*.yaml"))
    assert frames_in(tmp_path / "left") == 3


def mcap_record(code, body):
    return struct.pack("<BQ", code, len(body)) + body


def text(*strings):
    return b"".join(struct.pack("<I", len(string)) + string.encode() for string in strings)


@pytest.mark.parametrize("chunked", [False, True])
def test_mcap_without_an_index_and_out_of_order(tmp_path, chunked):
    definition = typestore().generate_msgdef(IMAGE, ros_version=2)[0]
    body = mcap_record(3, b"\1\0" + text(IMAGE, "ros2msg", definition))
    for side, topic in enumerate(TOPICS):
        body += mcap_record(4, struct.pack("<HH", side, 1) + text(topic, "cdr", ""))
    for number, side in np.ndindex(3, 2):
        time = (number + 1) * PERIOD - side
        body += mcap_record(5, struct.pack("<HIQQ", side, 0, time, time) + serialised(number, side))
    if chunked:
        packed = lz4.frame.compress(body)
        head = struct.pack("<QQQI", 0, 10**9, len(body), 0) + text("lz4")
        body = mcap_record(6, head + struct.pack("<Q", len(packed)) + packed)
    magic, end = b"\x89MCAP0\r\n", mcap_record(15, bytes(4)) + mcap_record(2, bytes(20))
    (tmp_path / "a.mcap").write_bytes(magic + mcap_record(1, text("ros2", "")) + body + end + magic)
    assert (frames_in(tmp_path / "a.mcap"), Bag(tmp_path / "a.mcap").cut) == (3, "")


@pytest.mark.parametrize("storage", [MCAP, SQLITE])
@pytest.mark.parametrize("length", [0, 5, 300])
def test_a_bag_with_nothing_whole_is_refused(tmp_path, storage, length):
    file = record(tmp_path / "bag", storage, numbers=range(1))
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(InputError, match="before its first whole message"):
        Bag(tmp_path / "bag")


def test_topics_are_found_among_their_rectified_copies(tmp_path):
    topics = [f"/oak/{side}/image_{kind}" for kind in ("raw", "rect") for side in ("left", "right")]
    record(tmp_path / "bag", MCAP, numbers=range(1), topics=topics)
    assert Bag(tmp_path / "bag").camera_topics(exchanged=True) == tuple(topics[:2])


def test_numbered_topics_follow_cam0(tmp_path):
    record(tmp_path / "bag", MCAP, numbers=range(2), topics=TOPICS[::-1])
    assert frames_in(tmp_path / "bag", cam0="right") == 2


def test_camera_info_and_static_tf_give_the_rig(tmp_path, rig):
    frames, info = Frames(""), TYPES["left/camera_info"]
    outbox = {
        topic: (IMAGE, images.image(frames.header("x", 0), PICTURES[0, 0], "rgb8"))
        for topic in TOPICS
    }
    for topic, side, lens in zip(TOPICS, SIDES, rig.lenses, strict=True):
        header = frames.header(f"{side}_camera_optical", 0)
        outbox[topic.replace("image_raw", "camera_info")] = info, camera_info(header, lens)
    tree = {"/tf_static": (TYPES["/tf"], camera_frames(frames, 0, rig)["/tf_static"])}
    for name, content in (("whole", outbox | tree), ("apart", outbox)):
        with closing(BagWriter(tmp_path / name)) as bag:
            for time, (topic, (kind, fields)) in enumerate(content.items()):
                data = typestore().serialize_cdr(build(kind, fields), kind)
                bag.write_serialised(topic, kind, time, data, False)
    found = open_recording(tmp_path / "whole").rig
    assert found.lenses == rig.lenses
    np.testing.assert_allclose(found.right_from_left, rig.right_from_left, atol=1e-9)
    with pytest.raises(InputError, match=r"TF does not join.*--calibration"):
        open_recording(tmp_path / "apart")


@pytest.mark.parametrize("notes", ["subject: 7", "date: 2027-13-45"])
def test_a_users_own_metadata_does_not_make_a_folder_a_bag(tmp_path, notes):
    folder = shutil.copytree(DEMO_RECORDING, tmp_path / "walk")
    (folder / "metadata.yaml").write_text(notes)
    assert open_recording(folder).length == 150


@pytest.mark.parametrize(("topic", "converted"), [("/a", False), ("/ego_pose/overlay/image", True)])
def test_skeletons_are_not_converted_beside_images_of_any_name(tmp_path, topic, converted):
    with closing(BagWriter(tmp_path / "bag")) as bag:
        bag.write(0, pose_messages(Frames(), 0, pose_of(walk(1), 0)))
        bag.write_serialised(topic, IMAGE, 0, serialised(0, 0), False)
    assert holds_no_images(tmp_path / "bag") == converted


def test_a_bag_of_images_is_no_result(tmp_path):
    record(tmp_path / "bag", MCAP, numbers=range(1))
    with pytest.raises(InputError, match="no skeleton topic"):
        read_result(tmp_path / "bag")


def test_evaluate_reads_a_cut_result(cli, short, tmp_path, caplog):
    cli("track", short, "--no-mapping", "--out", tmp_path / "bag")
    (tmp_path / "bag/metadata.yaml").unlink()
    (file,) = (tmp_path / "bag").iterdir()
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    scores = json.loads(cli("evaluate", tmp_path / "bag", DEMO_RECORDING, "--json"))
    assert scores["coverage"] > 0
    assert "was cut short" in caplog.text
