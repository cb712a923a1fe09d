"""The settings of a survey."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from aqua_perception.counting.settings import CounterSettings, SensorTopicSettings, StorageSettings
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.utils.settings import CASE_INSENSITIVE

NODE_ONLY_COUNTER_SETTINGS = {
    "alerts",
    "stale_after",
    "wanted",
    *StorageSettings.model_fields,
    *SensorTopicSettings.model_fields,
}
ADAPTIVE_COUNTER_SETTINGS = {"fixed_camera", "dwell", "rectified"}  # unless set, they depend on the model or recording


class SurveySettings(DetectorSettings):
    """The detector's settings, plus those for reading recordings and counting.

    An alias is the field's public name: the keyword of `survey()` and the key in the stored manifest.
    """

    detect_on: Annotated[Literal["auto", "restored", "raw"], CASE_INSENSITIVE] = Field(
        "auto", description="The detector's input; auto is the input that the model was trained on."
    )
    image_mode: Annotated[Literal["auto", "photos", "frames"], CASE_INSENSITIVE] = Field(
        "auto", alias="pictures", description="Whether an image directory holds separate photos or video frames."
    )
    frame_rate: float = Field(
        15.0, alias="rate", ge=0.01, le=240, description="Frames per second of a directory of video frames."
    )
    camera_topic: str = Field(
        "", alias="topic", description="A bag's camera topic. Default: the one with the most images."
    )
    camera_info_topic: str = Field("", description="A bag's calibration topic. Default: that beside the camera's.")
    odometry_topic: str = Field("", description="A bag's Odometry or PoseStamped topic. Default: its only one.")
    altitude_topic: str = Field("", description="A bag's Range, DVL or Ping topic. Default: its only downward one.")
    depth_topic: str = Field("", description="A bag's depth image topic, registered to the camera.")
    should_write_video: bool = Field(
        False, alias="video", description="Also write each recording as a video with its tracks drawn."
    )
    counter: CounterSettings = CounterSettings()

    @field_validator("counter")
    @classmethod
    def _reject_node_only_settings(cls, counter: CounterSettings) -> CounterSettings:
        topic_names = counter.model_fields_set & SensorTopicSettings.model_fields.keys()
        if topic_names:
            raise ValueError(f"'{min(topic_names)}' is an option of the survey: --{min(topic_names).replace('_', '-')}")
        node_only_names = counter.model_fields_set & NODE_ONLY_COUNTER_SETTINGS
        if node_only_names:
            raise ValueError(f"'{min(node_only_names)}' applies only to the counter node")
        return counter

    def get_detector_settings(self, thread_count: int) -> DetectorSettings:
        """Return the detector's subset of the settings, with `threads` set to `thread_count`."""
        values = self.model_dump(include=set(DetectorSettings.model_fields), by_alias=True)
        values["threads"] = thread_count
        return DetectorSettings(**values)
