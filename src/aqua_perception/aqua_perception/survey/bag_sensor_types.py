"""The message types of DVL and sonar drivers, for bags from Humble and earlier, which store no definitions."""

from contextlib import suppress

from aqua_perception.errors import AquaError
from aqua_perception.sensors.headers import Message
from aqua_perception.survey.bag_definitions import build_message_definition
from aqua_perception.survey.bag_file import deserialize_message
from aqua_perception.survey.bag_storage.base import SerializedMessage

# The fields of each type in the order of serialization. Some types have a layout for each of several releases.
_DVL_START = "std_msgs/Header header; float64 time; geometry_msgs/Vector3 velocity; float64 fom"
_DVL_BOTTOM_TRACK = "float64 altitude; dvl_msgs/DVLBeam[] beams; bool velocity_valid; int64 status"
_LAYOUTS_BY_TYPE = {
    "marine_acoustic_msgs/msg/Dvl": (
        "std_msgs/Header header; uint8 velocity_mode; uint8 dvl_type; geometry_msgs/Vector3 velocity;"
        "float64[9] velocity_covar; float64 altitude; float64 course_gnd; float64 speed_gnd; uint8 num_good_beams;"
        "float32 sound_speed; bool beam_ranges_valid; bool beam_velocities_valid;"
        "geometry_msgs/Vector3[4] beam_unit_vec; float64[4] range; float32[4] range_covar; float32[4] beam_quality;"
        "float32[4] beam_velocity; float32[4] beam_velocity_covar",
    ),
    "dvl_msgs/msg/DVL": (
        f"{_DVL_START}; {_DVL_BOTTOM_TRACK}; string form",
        f"{_DVL_START}; float64[] covariance; {_DVL_BOTTOM_TRACK}; int64 time_of_validity;"
        "int64 time_of_transmission; string form",
    ),
    "dvl_msgs/msg/DVLDR": (
        "std_msgs/Header header; float64 time; geometry_msgs/Vector3 position; float64 pos_std; float64 roll;"
        "float64 pitch; float64 yaw; string type; int64 status; string format",
    ),
    "bluerobotics_sonar_msgs/msg/SonarPing1D": (
        "std_msgs/Header header; float32 distance; uint16 confidence; uint16 transmit_duration; uint32 ping_number;"
        "float32 scan_start; float32 scan_length; uint32 gain_setting; uint8[] profile_data",
    ),
}


def deserialize_sensor_message(serialized: SerializedMessage) -> Message:
    """Return the message's fields, or raise `AquaError` if it is corrupt or its type is unknown."""
    channel = serialized.channel
    layouts = () if channel.definition else _LAYOUTS_BY_TYPE.get(channel.message_type, ())
    for layout in layouts:
        definition = build_message_definition(layout)
        with suppress(AquaError):  # the message's length does not fit another release's layout
            return deserialize_message(serialized._replace(channel=channel._replace(definition=definition)))
    return deserialize_message(serialized)
