import pytest

from aqua_perception.detection.settings import DetectorSettings
from aqua_perception.evaluation.benchmark import ModelTiming, is_real_time, recommend_model


def make_timing(model, device, map50, total_ms, precision="auto"):
    settings = DetectorSettings(model=model, device=device, precision=precision)
    return ModelTiming(settings, device, is_surface=False, map50=map50, detection_ms=total_ms, total_ms=total_ms)


SMALL_ON_CPU = make_timing("small", "cpu", map50=50, total_ms=5)
LARGE_ON_CPU = make_timing("large", "cpu", map50=60, total_ms=50)
LARGE_ON_GPU = make_timing("large", "cuda:0", map50=60, total_ms=20)
TIMINGS = [SMALL_ON_CPU, LARGE_ON_CPU, LARGE_ON_GPU]


@pytest.mark.parametrize(("frame_rate", "expected"), [(5, LARGE_ON_GPU), (60, SMALL_ON_CPU)])
def test_recommend_model_selects_the_most_accurate_real_time_model(frame_rate, expected):
    assert recommend_model(TIMINGS, frame_rate) == expected
    assert is_real_time(expected, frame_rate)


def test_recommend_model_selects_the_fastest_if_none_is_real_time():
    assert recommend_model(TIMINGS, 500) == SMALL_ON_CPU
    assert not is_real_time(SMALL_ON_CPU, 500)


def test_recommend_model_ignores_explicit_precisions():
    faster_timing = make_timing("large", "cpu", map50=60, total_ms=1, precision="half")
    assert recommend_model([SMALL_ON_CPU, faster_timing], 60) == SMALL_ON_CPU
