import pytest

from aqua_perception.core.clock import StreamClock


@pytest.mark.parametrize(
    ("stamps", "expected_times", "expected_rewinds"),
    [
        pytest.param([100, 100.5, 102], [0, 0.5, 2], [], id="stamps"),
        pytest.param([0, 0, 0], [0, 0.1, 0.2], [], id="no stamps"),
        pytest.param([1e-9, 2e-9, 3e-9], [0, 0.1, 0.2], [], id="frame numbers"),
        pytest.param([110, 100, 101], [0, 0.1, 1.1], [1], id="rewind"),
        pytest.param([5, 5.2, 5.1, 5.3], [0, 0.2, 0.2, 0.3], [], id="out of order"),
        pytest.param([5, 1.7e9, 1.7e9 + 1], [0, 0.1, 1.1], [], id="clock set"),
        pytest.param([5, 2e9, 5.2, 5.3], [0, 0.1, 0.2, 0.3], [], id="one outlier"),
        pytest.param([1.7e9, 0, 1.7e9 + 0.25], [0, 0.1, 0.35], [], id="one missing stamp"),
    ],
)
def test_stream_clock_is_monotonic(stamps, expected_times, expected_rewinds):
    clock = StreamClock()
    stream_times = [clock.update(stamp, 0.1 * index) for index, stamp in enumerate(stamps)]
    assert [stream_time.time for stream_time in stream_times] == pytest.approx(expected_times)
    assert [index for index, stream_time in enumerate(stream_times) if stream_time.is_rewound] == expected_rewinds
