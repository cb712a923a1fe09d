"""Bags with the topics, frames and conventions of common vehicle stacks. Detections are exact, so no model is run."""

import io
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from aqua_perception.errors import AquaError
from aqua_perception.simulation.seabed.sensors import build_header
from aqua_perception.survey.bag_reader import BagReader
from aqua_perception.survey.recording import Recording, RecordingType
from aqua_perception.survey.recording_counter import RecordingCounter
from aqua_perception.survey.results import RecordingResult
from aqua_perception.survey.run import survey
from aqua_perception.survey.settings import SurveySettings
from helpers import vehicle_stacks as stacks
from helpers.bag_files import START_TIME_NS, TF_TYPE, BagEntry, write_bag_entries
from helpers.fixtures import CLASSES, write_file
from helpers.vehicle_stacks import CAMERA_MOUNT, FIELD_OF_VIEW, FRD_ROTATION, NED_ROTATION, assert_animal_positions

FRAME_COUNT = 8
SAMPLES = [(index / 10, START_TIME_NS + index * 10**8) for index in range(FRAME_COUNT)]  # seconds and stamps
ODOMETRY_TYPE = "nav_msgs/msg/Odometry"
POSE_TYPE = "geometry_msgs/msg/PoseStamped"
RANGE_TYPE = "sensor_msgs/msg/Range"
INFO_TYPE = "sensor_msgs/msg/CameraInfo"
UNCALIBRATED_OPTIONS = {"camera_mount": CAMERA_MOUNT, "field_of_view": FIELD_OF_VIEW}
DVL_POSITION = (-0.15, 0.1, -0.2)
PIXELS = np.random.default_rng(0).integers(40, 200, 160 * 120 * 3, np.uint8)

DRIVER_DEFINITIONS = {
    "marine_acoustic_msgs/msg/Dvl": """
        std_msgs/Header header, uint8 velocity_mode, uint8 dvl_type, geometry_msgs/Vector3 velocity,
        float64[9] velocity_covar, float64 altitude, float64 course_gnd, float64 speed_gnd, uint8 num_good_beams,
        float32 sound_speed, bool beam_ranges_valid, bool beam_velocities_valid, geometry_msgs/Vector3[4] beam_unit_vec,
        float64[4] range, float32[4] range_covar, float32[4] beam_quality, float32[4] beam_velocity,
        float32[4] beam_velocity_covar""",
    "headerless_msgs/msg/DVL": "float64 velocity, float64 altitude",
    "dvl_msgs/msg/DVLBeam": "int64 id, float64 velocity, float64 distance, float64 rssi, float64 nsd, bool valid",
    "dvl_msgs/msg/DVL": """
        std_msgs/Header header, float64 time, geometry_msgs/Vector3 velocity, float64 fom, float64[] covariance,
        float64 altitude, DVLBeam[] beams, bool velocity_valid, int64 status, int64 time_of_validity,
        int64 time_of_transmission, string form""",
    "dvl_msgs/msg/DVLDR": """
        std_msgs/Header header, float64 time, geometry_msgs/Vector3 position, float64 pos_std, float64 roll,
        float64 pitch, float64 yaw, string type, int64 status, string format""",
    "bluerobotics_sonar_msgs/msg/SonarPing1D": """
        std_msgs/Header header, float32 distance, uint16 confidence, uint16 transmit_duration, uint32 ping_number,
        float32 scan_start, float32 scan_length, uint32 gain_setting, uint8[] profile_data""",
}


def make_entries(topic, message_type, build_fields):
    """Return an entry for each frame. `build_fields` takes the seconds and the stamp."""
    return [BagEntry(topic, message_type, stamp, build_fields(seconds, stamp)) for seconds, stamp in SAMPLES]


def make_images(topic="/camera/image_raw", frame_id="camera", encoding="bgr8", is_stamped=True):
    def build_image(_, stamp):
        header = build_header(stamp if is_stamped else 0, frame_id)
        return {"header": header, "width": 160, "height": 120, "step": 480, "encoding": encoding, "data": PIXELS}

    return make_entries(topic, "sensor_msgs/msg/Image", build_image)


def make_static_tf(*links):
    return [BagEntry("/tf_static", TF_TYPE, START_TIME_NS, stacks.build_tf(0, *links))]


def make_odometry(topic, frame_id, child_frame_id, compute_pose=stacks.compute_base_pose):
    def build_odometry(seconds, stamp):
        return stacks.build_odometry(stamp, frame_id, child_frame_id, compute_pose(seconds))

    return make_entries(topic, ODOMETRY_TYPE, build_odometry)


def make_poses(topic, frame_id, compute_pose=stacks.compute_base_pose):
    def build_pose(seconds, stamp):
        return {"header": build_header(stamp, frame_id), "pose": stacks.build_pose(compute_pose(seconds))}

    return make_entries(topic, POSE_TYPE, build_pose)


def make_ranges(topic="/mavros/rangefinder/rangefinder", frame_id="/rangefinder", position=(0, 0, 0)):
    def build_range(seconds, stamp):
        return stacks.build_range(stamp, stacks.compute_beam_length(seconds, position), frame_id)

    return make_entries(topic, RANGE_TYPE, build_range)


def make_mavros_poses():
    """Return what MAVROS publishes with its defaults: no TF of the vehicle, and several topics with poses."""
    return [
        BagEntry("/tf_static", TF_TYPE, START_TIME_NS, stacks.build_mavros_static_tf()),
        *make_odometry("/mavros/global_position/local", "map", "base_link", lambda _: np.eye(4)),
        *make_odometry("/mavros/local_position/odom", "map", "base_link"),
        *make_poses("/mavros/local_position/pose", "map"),
    ]


def compute_ned_pose(seconds, sensor_position=(0, 0, 0)):
    return NED_ROTATION @ stacks.compute_base_pose(seconds) @ stacks.make_pose(sensor_position) @ FRD_ROTATION


@pytest.fixture
def count_bag(tmp_path):
    """Return a function that writes a bag and returns its `RecordingResult`."""

    def count(entries, camera_pose=stacks.CAMERA_BODY_POSE, has_definitions=True, topics=None, **counter_options):
        definitions = {name: text.replace(",", "\n") for name, text in DRIVER_DEFINITIONS.items()}
        entries = sorted(entries, key=lambda entry: entry.time_ns)
        path = write_bag_entries(tmp_path / "dive", entries, definitions=definitions) / "dive.db3"
        if not has_definitions:  # as on Humble
            with closing(sqlite3.connect(path)) as database:
                database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
        settings = SurveySettings(counter={"confirm_evidence": 0, **counter_options}, **topics or {})
        reader = BagReader(Recording(RecordingType.BAG, path, (path,)), settings)
        result = RecordingResult(name="dive", recording_type=RecordingType.BAG, classes=CLASSES)
        counter = RecordingCounter(settings.counter, result, io.StringIO(), reader.frame_rate, is_surface=False)
        for record in reader:
            counter.count_frame(record, stacks.detect_animals(record.frame_index / 10, camera_pose))
        counter.finalize_result()
        result.notes += reader.notes
        return result

    return count


def get_positions(result):
    return [animal.position for animal in result.animals if animal.position]


def test_mavros_gives_positions_in_its_map_frame(count_bag):
    result = count_bag(make_mavros_poses() + make_ranges() + make_images(), **UNCALIBRATED_OPTIONS)
    assert_animal_positions(get_positions(result))
    assert result.survey_map.fixed_frame == "map"


def test_mavros_with_tf_gives_positions_although_its_rangefinder_frame_points_up(count_bag):
    position = (0, 0, -0.1)

    def build_tf(seconds, stamp):
        lidar_link = ("base_link", "lidar", stacks.make_pose(position, pitch=270))
        return stacks.build_tf(stamp, ("map", "base_link", stacks.compute_base_pose(seconds)), lidar_link)

    entries = make_entries("/tf", TF_TYPE, build_tf) + make_ranges("/mavros/rangefinder_pub", "lidar", position)
    assert_animal_positions(get_positions(count_bag(entries + make_images(), **UNCALIBRATED_OPTIONS)))


def test_blue_gives_positions_from_unstamped_images_and_one_camera_info(count_bag):
    entries = [
        BagEntry("/camera/camera_info", INFO_TYPE, START_TIME_NS, stacks.build_camera_info(10**9, "camera_link")),
        *make_odometry("/mavros/local_position/odom", "map", "base_link")[::3],  # slower than the camera
        *make_ranges(),
        *make_images(frame_id="", encoding="8UC3", is_stamped=False),
    ]
    result = count_bag(entries, camera_mount=CAMERA_MOUNT)
    assert_animal_positions(get_positions(result))
    assert "no position: no odometry on /mavros/local_position/odom at the frame's stamp" in result.notes[-1]


@pytest.mark.parametrize(
    ("frame_id", "options"),
    [("left_camera_link", {}), ("orca4/left_camera", {"camera_mount": "-0.15,0.18,-0.0675,0,90,0"})],
)
def test_orca4_gives_positions_without_an_optical_frame(count_bag, frame_id, options):
    def build_tf(seconds, stamp):
        drift_link = ("map", "odom", stacks.make_pose((1, 2, 0)))
        return stacks.build_tf(stamp, drift_link, ("odom", "base_link", stacks.compute_base_pose(seconds)))

    camera_pose = stacks.make_pose((-0.15, 0.18, -0.0675), pitch=90)
    entries = [
        *make_static_tf(("base_link", "left_camera_link", camera_pose)),
        *make_entries("/tf", TF_TYPE, build_tf),
        *make_odometry("/odom", "odom", "base_link", lambda _: np.eye(4)),  # differs, to show that TF has precedence
        *make_entries("/stereo_left/camera_info", INFO_TYPE, lambda *_: stacks.build_camera_info(0, "")),
        *make_images("/stereo_left", frame_id, "rgb8"),
    ]
    result = count_bag(entries, camera_pose, seabed_z=stacks.SEABED_Z, **options)
    assert_animal_positions(get_positions(result))
    assert result.survey_map.fixed_frame == "odom"


@pytest.mark.parametrize("has_definitions", [True, False], ids=["jazzy", "humble"])
def test_waterlinked_dvl_driver_gives_positions(count_bag, has_definitions):
    def build_report(seconds, stamp):
        has_bottom_lock = seconds != 0.7
        return {
            "header": build_header(stamp, "dvl_link"),
            "altitude": stacks.compute_beam_length(seconds, DVL_POSITION) if has_bottom_lock else -1.0,
            "velocity_covar": np.zeros(9),
            "beam_unit_vec": [{}] * 4,
            "range": np.zeros(4),
            **dict.fromkeys(("range_covar", "beam_quality", "beam_velocity", "beam_velocity_covar"), np.zeros(4, "f4")),
        }

    def compute_pose(seconds):  # each velocity report repeats the last dead reckoning report's pose
        return compute_ned_pose(
            seconds if seconds in (0, 0.2, 0.4, 0.7) else (seconds - 0.01) // 0.2 * 0.2, DVL_POSITION
        )

    odometry = make_odometry("/waterlinked_dvl_driver/odom", "dvl_link", "", compute_pose)
    entries = [
        *make_static_tf(("base_link", "dvl_link", stacks.make_pose(DVL_POSITION, roll=180))),
        *odometry,
        *make_entries("/waterlinked_dvl_driver/velocity_report", "marine_acoustic_msgs/msg/Dvl", build_report),
        *make_images()[:7],
    ]
    assert_animal_positions(get_positions(count_bag(entries, has_definitions=has_definitions, **UNCALIBRATED_OPTIONS)))


@pytest.mark.parametrize("has_definitions", [True, False], ids=["jazzy", "humble"])
def test_dvl_a50_driver_gives_positions(count_bag, has_definitions):
    def build_report(seconds, stamp):
        has_bottom_lock = seconds not in (0.3, 0.4)  # without it, the driver publishes an old altitude
        return {
            "header": build_header(stamp, "dvl_A50/velocity_link"),
            "altitude": stacks.compute_beam_length(seconds) if has_bottom_lock else 5.0,
            "velocity_valid": has_bottom_lock,
            "covariance": np.zeros(9),
            "beams": [{}] * 4,
            "form": "json_v3",
        }

    def build_position(seconds, stamp):
        pose = compute_ned_pose(seconds)
        angles = Rotation.from_matrix(pose[:3, :3]).as_euler("ZYX", degrees=True)
        return {
            "header": build_header(stamp, "dvl_A50/position_link"),
            "position": stacks.build_vector(pose[:3, 3]),
            **stacks.build_vector(angles, ("yaw", "pitch", "roll")),
            "type": "position_local",
            "format": "json_v3",
        }

    entries = [
        *make_entries("/dvl/data", "dvl_msgs/msg/DVL", build_report),
        *make_entries("/dvl/position", "dvl_msgs/msg/DVLDR", build_position),
        *make_images(),
    ]
    assert_animal_positions(get_positions(count_bag(entries, has_definitions=has_definitions, **UNCALIBRATED_OPTIONS)))


@pytest.mark.parametrize("has_definitions", [True, False], ids=["jazzy", "humble"])
def test_ping_sonar_gives_positions_from_its_confident_echoes(count_bag, has_definitions):
    def build_echo(seconds, stamp):
        distance, confidence = (9.0, 12) if seconds == 0.3 else (stacks.compute_beam_length(seconds), 100)
        header = build_header(stamp, "ping1d")
        return {"header": header, "distance": distance, "confidence": confidence, "profile_data": np.zeros(9, "u1")}

    echoes = make_entries("/sonar/ping1d/data", "bluerobotics_sonar_msgs/msg/SonarPing1D", build_echo)
    result = count_bag(
        make_mavros_poses() + echoes + make_images(), has_definitions=has_definitions, **UNCALIBRATED_OPTIONS
    )
    assert_animal_positions(get_positions(result))


@pytest.mark.parametrize(
    ("poses", "options", "expected_frame"),
    [
        (make_poses("/pose", "map") + make_poses("/goal_pose", "map", lambda _: np.eye(4)), {}, "map"),
        (make_poses("/pose", "odom_ned", compute_ned_pose), {}, "odom"),
        (make_poses("/pose", "map_ned", compute_ned_pose), {"fixed_frame": "map"}, "map"),
        (make_odometry("/odom", "world_ned", "base_link", compute_ned_pose), {}, "world_ned"),
        (make_odometry("/odom", "odom", "base_link", compute_ned_pose), {"odometry_axes": "ned"}, "odom"),
        (make_odometry("/odom", "odom", "rov/base_link"), {"fixed_frame": "odom_ned"}, "odom_ned"),
    ],
)
def test_enu_and_ned_odometry_give_positions_in_the_fixed_frame(count_bag, poses, options, expected_frame):
    result = count_bag(poses + make_ranges() + make_images(), **UNCALIBRATED_OPTIONS, **options)
    is_ned = expected_frame.endswith("_ned")
    assert result.survey_map.fixed_frame == expected_frame
    assert_animal_positions(
        get_positions(result), stacks.ANIMALS[:, (1, 0, 2)] * (1, 1, -1) if is_ned else stacks.ANIMALS
    )


@pytest.mark.parametrize(
    ("frame_id", "rotation"),
    [("camera_link", np.eye(4)), ("camera_link", stacks.OPTICAL_ROTATION), ("optical", stacks.OPTICAL_ROTATION)],
)
def test_camera_frame_in_tf_has_precedence_over_camera_mount(count_bag, frame_id, rotation):
    static_tf = make_static_tf(("base_link", frame_id, stacks.CAMERA_BODY_POSE @ rotation))
    entries = static_tf + make_poses("/pose", "map") + make_ranges() + make_images(frame_id=frame_id)
    assert_animal_positions(get_positions(count_bag(entries, camera_mount="1,1,0,0,90,0", field_of_view=FIELD_OF_VIEW)))


def test_requested_topics_are_read(count_bag):
    entries = make_poses("/a", "map", lambda _: np.eye(4)) + make_poses("/b", "map") + make_ranges("/front")
    entries += make_entries("/lens", INFO_TYPE, lambda _, stamp: stacks.build_camera_info(stamp, "camera"))
    topics = {"odometry_topic": "b", "altitude_topic": "/front", "camera_info_topic": "/lens"}
    result = count_bag(entries + make_images(), topics=topics, camera_mount=CAMERA_MOUNT, field_of_view=40)
    assert_animal_positions(get_positions(result))


def test_calibration_file_is_scaled_and_overrides_camera_info(count_bag, tmp_path):
    wrong_info = stacks.build_camera_info(0, "camera") | {"k": 2 * stacks.CAMERA_MATRIX.ravel()}
    entries = [BagEntry("/camera/camera_info", INFO_TYPE, START_TIME_NS, wrong_info), *make_mavros_poses()]
    url = write_file(tmp_path / "down.yaml", stacks.CALIBRATION_YAML).as_uri()
    result = count_bag(entries + make_ranges() + make_images(), camera_mount=CAMERA_MOUNT, camera_info_url=url)
    assert_animal_positions(get_positions(result))


def test_field_of_view_replaces_an_uncalibrated_camera_info_and_is_not_refracted(count_bag):
    empty_info = stacks.build_camera_info(0, "camera") | {"k": np.zeros(9)}
    entries = [BagEntry("/camera/camera_info", INFO_TYPE, START_TIME_NS, empty_info), *make_mavros_poses()]
    result = count_bag(entries + make_ranges() + make_images(), water_index=1.34, **UNCALIBRATED_OPTIONS)
    assert_animal_positions(get_positions(result))


SIDEWAYS_SONAR = make_static_tf(("base_link", "sonar", np.eye(4))) + make_ranges("/sonar", "sonar")
HEADERLESS_REPORTS = make_entries("/dvl", "headerless_msgs/msg/DVL", lambda *_: {"altitude": 2.0})
LOST_ECHOES = make_entries("/sonar", RANGE_TYPE, lambda _, stamp: stacks.build_range(stamp, -1.0))


@pytest.mark.parametrize(
    ("entries", "options", "expected_note"),
    [
        (make_mavros_poses() + SIDEWAYS_SONAR, {}, "the altimeter on /sonar points sideways"),
        (make_mavros_poses() + make_ranges("/sonar_left"), {}, "see --altitude-topic"),
        (make_mavros_poses() + LOST_ECHOES, {}, "no valid altitude on /sonar (the range is outside"),
        (make_mavros_poses() + HEADERLESS_REPORTS, {}, "no valid altitude on /dvl"),
        (make_poses("/tag", "camera") + make_ranges(), {}, "no TF from the odometry's frame 'camera' to 'odom'"),
        (make_poses("/a", "map") + make_poses("/b", "map"), {}, "see --odometry-topic"),
        (make_mavros_poses(), {"camera_mount": ""}, "the camera needs TF or camera_mount"),
        (make_mavros_poses(), {"field_of_view": 0}, "no camera_info on /camera/camera_info, and no camera_info_url"),
        (make_mavros_poses(), {"fixed_frame": "site"}, "no TF from the odometry's frame 'map' to 'site'"),
        (make_mavros_poses() + make_ranges(), {"camera_mount": "0,0,0,0,-90,0"}, "seabed: the camera looks up"),
        (make_mavros_poses(), {"seabed_z": -19, "camera_mount": "0,0,0,0,0,0"}, "looks too far ahead"),
        (
            make_mavros_poses(),
            {"seabed_z": -30},
            "in 8 of 8 frames, no ray meets the seabed: the altitude is over 10 m",
        ),
        (make_mavros_poses(), {"seabed_z": 12}, "no ray meets the seabed: the camera is below it"),
    ],
)
def test_note_names_the_cause_of_missing_positions(count_bag, entries, options, expected_note):
    result = count_bag(entries + make_images(), **UNCALIBRATED_OPTIONS | options)
    assert not get_positions(result)
    assert expected_note in "\n".join(result.notes)


def test_survey_resumes_with_a_moved_calibration_but_not_with_a_changed_one(tmp_path):
    bag_path = write_bag_entries(
        tmp_path / "dive", sorted(make_mavros_poses() + make_ranges() + make_images(), key=lambda entry: entry.time_ns)
    )

    def run_survey(file_name, text):
        options = {"camera_mount": CAMERA_MOUNT, "camera_info_url": str(write_file(tmp_path / file_name, text))}
        return survey(bag_path, tmp_path / "out", device="cpu", counter=options)

    summary = run_survey("first.yaml", stacks.CALIBRATION_YAML)
    assert summary["recordings"][0]["notes"][0] == "the camera is /camera/image_raw"
    assert "area" in summary["recordings"][0]
    assert run_survey("moved.yaml", stacks.CALIBRATION_YAML) == summary
    with pytest.raises(AquaError, match=r"a different counter\.camera_info_url"):
        run_survey("first.yaml", stacks.CALIBRATION_YAML.replace("160", "161"))
