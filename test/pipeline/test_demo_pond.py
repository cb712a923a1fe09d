"""Detection and alerts on the demo pond."""

import numpy as np

from aqua_perception.detection.detector import Detector
from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.simulation.pond.pond import Pond
from helpers.fixed_camera import feed_frames, make_pipeline


def test_counting_pipeline_raises_one_alert_for_the_dead_fish():
    pond = Pond()
    detector = Detector(DetectorSettings(model="dwm-fast", device="cpu"))
    pipeline = make_pipeline()

    def detect_fish(time):
        return detector(pond.render_frame(time))

    events = feed_frames(pipeline, detect_fish, seconds=45, rate=2, get_image=pond.render_frame)
    assert len(events) == 1
    alert_time, rule, is_active = events[0]
    assert rule == "fish/1"
    assert is_active
    assert alert_time <= 30
    assert np.allclose(pipeline.active_alerts[rule].box, pond.get_ground_truth(alert_time).boxes[0], atol=15)
