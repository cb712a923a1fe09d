"""Surveys of bags in each storage format."""

import json
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest

from aqua_perception.simulation.seabed import sensors
from aqua_perception.survey.bag_reader import BagReader
from aqua_perception.survey.recording import Recording, RecordingType
from aqua_perception.survey.run import survey
from aqua_perception.survey.settings import SurveySettings
from helpers.bag_files import START_TIME_NS, TF_TYPE, BagEntry, make_image_entry, make_tf_entry, write_bag_entries
from helpers.fixtures import read_animal_rows, write_file

FIX_TYPE = "sensor_msgs/msg/NavSatFix"
RANGE_TYPE = "sensor_msgs/msg/Range"
ODOMETRY_ROTATION = np.exp(0.7j)  # from the odometry frame to east and north
ORIGIN_LONGITUDE = 179.99999  # so that the dive crosses the antimeridian
ORIGIN_LATITUDE = 60  # where a degree of longitude is half as long as one of latitude
METERS_PER_DEGREE = 111_195


def convert_to_gps(x, y):
    """Return the longitude and latitude of a point in the odometry frame."""
    offset_degrees = ODOMETRY_ROTATION * complex(x, y) / METERS_PER_DEGREE
    longitude = ORIGIN_LONGITUDE + 2 * offset_degrees.real
    return (longitude + 180) % 360 - 180, ORIGIN_LATITUDE + offset_degrees.imag


@pytest.fixture(scope="module")
def dive_entries(simulation):
    """The simulated dive with GPS fixes. Each sensor message is recorded after the image with the same stamp."""
    frame_ids = sensors.VehicleFrameIds()
    entries = [
        BagEntry("/tf_static", TF_TYPE, START_TIME_NS, sensors.build_static_transforms(START_TIME_NS, frame_ids))
    ]
    for sample in simulation.samples:
        time_ns = START_TIME_NS + round(sample.time * 1e9)
        _, jpeg = cv2.imencode(".jpg", simulation.dive.render_frame(sample.time))
        image = {"header": sensors.build_header(time_ns, frame_ids.camera), "format": "jpeg", "data": jpeg.ravel()}
        pose, altitude, camera_info = sensors.build_sensor_messages(
            time_ns, frame_ids, simulation.dive.camera_model, sample.odometry, sample.altitude
        )
        longitude, latitude = convert_to_gps(*sample.odometry[:2])
        gps_fix = {
            "header": sensors.build_header(time_ns, ""),
            "position_covariance": np.zeros(9),
            "longitude": longitude,
            "latitude": latitude,
        }
        entries += [
            BagEntry("/rov/image/compressed", "sensor_msgs/msg/CompressedImage", time_ns, image),
            BagEntry("/tf", TF_TYPE, time_ns + 1, pose),
            BagEntry("/ping", RANGE_TYPE, time_ns + 2, altitude),
            BagEntry("/front_sonar", RANGE_TYPE, time_ns + 2, {**altitude, "range": 9.0}),
            BagEntry("/rov/camera_info", "sensor_msgs/msg/CameraInfo", time_ns + 3, camera_info),
            BagEntry("/fix", FIX_TYPE, time_ns + 4, gps_fix),
        ]
    return entries


@pytest.fixture(scope="module")
def reference_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("reference_survey")


@pytest.fixture(scope="module")
def reference_summary(bag, reference_directory):
    return survey(bag, reference_directory)


@pytest.fixture(scope="module")
def reference_rows(reference_summary, reference_directory):
    return read_animal_rows(reference_directory)


@pytest.fixture(scope="module", params=["dive.bag", "sqlite", "mcap"])
def gps_output_directory(request, dive_entries, tmp_path_factory):
    """The output of a survey of `dive_entries`, in each bag format."""
    directory = tmp_path_factory.mktemp("gps_survey")
    survey(write_bag_entries(directory / request.param, dive_entries), directory / "out")
    return directory / "out"


@pytest.fixture
def humble_bag(dive_images, tmp_path):
    """A bag of 10 images in the schema of ROS 2 Humble, which has no message definitions."""
    entries = [make_image_entry("/image", START_TIME_NS + index * 10**8) for index in range(10)]
    for entry, image in zip(entries, dive_images, strict=False):
        entry.fields.update(width=640, height=360, step=640 * 3, data=image.ravel())
    directory = write_bag_entries(tmp_path / "humble", entries)
    with closing(sqlite3.connect(directory / "humble.db3")) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    return directory


def test_bag_survey_maps_animals_at_their_true_positions(reference_rows, simulation):
    true_positions = np.array([animal["position"][:2] for animal in simulation.get_ground_truth()["animals"]])
    positions = np.array([(row["x"], row["y"]) for row in reference_rows], float)
    nearest_distances = np.linalg.norm(positions[:, None] - true_positions, axis=2).min(axis=1)
    assert abs(len(positions) - len(true_positions)) <= 2
    assert np.median(nearest_distances) < 0.05


def test_bag_survey_gives_densities_over_the_covered_area(reference_summary, reference_rows):
    (recording,) = reference_summary["recordings"]
    assert sum(recording["densities"].values()) == pytest.approx(len(reference_rows) / recording["area"], rel=0.01)


def test_bag_survey_gives_the_bag_time_as_utc(reference_rows):
    assert reference_rows[0]["utc"].startswith("2023-11-14T22:13:2")


def test_bag_formats_give_the_same_counts(gps_output_directory, reference_summary):
    summary = json.loads((gps_output_directory / "summary.json").read_text())
    assert summary["complete"]
    assert summary["frames"] == 50
    assert summary["counts"] == reference_summary["counts"]


def test_bag_with_gps_gives_each_animals_coordinates(gps_output_directory, reference_rows):
    features = json.loads((gps_output_directory / "animals.geojson").read_text())["features"]
    for feature, row in zip(features, reference_rows, strict=True):
        expected_coordinates = convert_to_gps(float(row["x"]), float(row["y"]))
        assert feature["geometry"]["coordinates"] == pytest.approx(expected_coordinates, abs=1e-7)


def test_humble_bag_opens_through_its_metadata_file(humble_bag, tmp_path):
    summary = survey(humble_bag / "metadata.yaml", tmp_path / "out")
    assert summary["complete"]
    assert summary["frames"] == 10


def test_humble_bag_opens_without_its_metadata_file(humble_bag, tmp_path):
    (humble_bag / "metadata.yaml").unlink()  # as when the recorder was killed
    summary = survey(humble_bag, tmp_path / "out")
    assert summary["complete"]
    assert summary["frames"] == 10


def test_bag_without_images_is_incomplete(dive_entries, tmp_path):
    bag_path = write_bag_entries(tmp_path / "gps.bag", [entry for entry in dive_entries if entry.topic == "/fix"])
    (recording,) = survey(bag_path, tmp_path / "out")["recordings"]
    assert not recording["complete"]
    assert "holds no images; it has sensor_msgs/msg/NavSatFix" in recording["faults"][0]


def test_bag_with_undecodable_images_is_incomplete(tmp_path):
    pixel_sizes = [2, 3] * 3  # bgr8 needs 3 bytes per pixel
    entries = [
        make_image_entry("/image", START_TIME_NS + index, bytes_per_pixel=pixel_size)
        for index, pixel_size in enumerate(pixel_sizes)
    ]
    (recording,) = survey(write_bag_entries(tmp_path / "a.bag", entries), tmp_path / "out")["recordings"]
    assert not recording["complete"]
    assert recording["frames"] == 3
    assert recording["faults"][0].startswith("3 frames cannot be read")


@pytest.mark.parametrize("storage_name", ["mcap", "sqlite"])
def test_truncated_bag_is_incomplete(dive_entries, tmp_path, storage_name):
    bag_path = write_bag_entries(tmp_path / storage_name, dive_entries[:40])
    (storage_path,) = bag_path.glob(f"{storage_name}.*")
    content = storage_path.read_bytes()
    write_file(storage_path, content[: len(content) // 2])

    (recording,) = survey(bag_path, tmp_path / "out")["recordings"]

    assert not recording["complete"]
    assert recording["frames"] >= 2
    assert recording["faults"][0].startswith(f"'{storage_name}/{storage_path.name}' is corrupt or truncated")


def test_split_bag_with_a_second_vehicle_gives_the_animals_of_the_whole_bag(dive_entries, tmp_path):
    entries = [entry._replace(topic=f"/rov1{entry.topic}") for entry in dive_entries[:91]]
    survey(write_bag_entries(tmp_path / "whole.bag", entries), tmp_path / "whole")
    entries += [make_tf_entry("/rov2/tf", entry.time_ns + 1, 5.0) for entry in entries if entry.topic == "/rov1/tf"]
    entries.sort(key=lambda entry: entry.time_ns)
    (tmp_path / "in").mkdir()
    write_bag_entries(tmp_path / "in" / "dive_0.bag", entries[:40])
    survey(tmp_path / "in", tmp_path / "out")  # before the recorder has closed the second part
    write_bag_entries(tmp_path / "in" / "dive_1.bag", entries[40:])

    (recording,) = survey(tmp_path / "in", tmp_path / "out")["recordings"]

    assert (recording["frames"], recording["complete"]) == (15, True)
    expected_rows = [row | {"recording": "in/dive_0.bag"} for row in read_animal_rows(tmp_path / "whole")]
    assert read_animal_rows(tmp_path / "out") == expected_rows
    assert any(row["x"] for row in expected_rows)


def test_bit_depth_is_inferred_per_bag(tmp_path):
    expected_values = [70, 60, 70]  # 60 << 4 also fits in 10 bits
    entries = []
    for index, value in enumerate(expected_values):
        entry = make_image_entry("/image", START_TIME_NS + index * 10**8, "mono16", bytes_per_pixel=2)
        entry.fields["data"].view("<u2")[:] = value << 4
        entries.append(entry)
    path = write_bag_entries(tmp_path / "a.bag", entries)
    reader = BagReader(Recording(RecordingType.BAG, path, (path,)), SurveySettings())
    assert [record.frame.raw.mean() for record in reader] == expected_values
