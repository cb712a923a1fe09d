"""Decoding a topic's H.264 and H.265 packets."""

from types import SimpleNamespace

import pytest

from aqua_perception.errors import AquaError
from aqua_perception.sensors.images import LazyFrame
from aqua_perception.sensors.video_messages import parse_video_packet
from aqua_perception.sensors.video_stream import VideoStreamDecoder
from helpers.sensor_messages import make_header
from helpers.video_messages import FRAME_COUNT, encode_packets, read_frame_index

ALL_INDICES = list(range(FRAME_COUNT))
each_codec = pytest.mark.parametrize("codec", ["h264", "h265"])


def make_packet(stamp, data, codec):
    return parse_video_packet(SimpleNamespace(header=make_header("camera", stamp), format=codec, data=data))


def decode_stream(stamped_data, codec, decoder=None):
    """Return the index that each decoded frame shows, after checking that it equals the frame's stamp."""
    decoder = decoder or VideoStreamDecoder()
    frames = []
    for stamp, data in stamped_data:
        frames += decoder.decode_packet(make_packet(stamp, data, codec), arrival_time=0)
    frames += decoder.flush_frames()
    shown_indices = [read_frame_index(LazyFrame(frame).get_frame().raw) for frame in frames]
    assert [frame.header.stamp.sec for frame in frames] == shown_indices
    return shown_indices


@each_codec
@pytest.mark.parametrize("b_frame_count", [0, 3])
def test_frames_keep_their_capture_stamps(codec, b_frame_count):
    assert decode_stream(encode_packets(codec, b_frame_count), codec) == ALL_INDICES


@each_codec
def test_send_stamps_are_assigned_in_presentation_order(codec):
    frame_indices, packets = zip(*encode_packets(codec, 3), strict=True)
    assert list(frame_indices) != ALL_INDICES
    assert decode_stream(enumerate(packets), codec) == ALL_INDICES


@each_codec
@pytest.mark.parametrize("b_frame_count", [0, 3])
def test_start_between_keyframes_gives_frames_from_the_next_keyframe(codec, b_frame_count):
    assert decode_stream(encode_packets(codec, b_frame_count)[3:], codec) == ALL_INDICES[10:]


def test_start_at_an_open_gop_counts_no_frame_as_lost():
    packets = encode_packets("h265", 3)[13:]
    frame_indices = [frame_index for frame_index, _ in packets]
    assert frame_indices.index(19) > frame_indices.index(20)
    decoder = VideoStreamDecoder()
    assert decode_stream(packets, "h265", decoder) == ALL_INDICES[20:]
    assert decoder.first_frame_index + decoder.frame_count == decoder.packet_count


@each_codec
@pytest.mark.parametrize("b_frame_count", [0, 3])
@pytest.mark.parametrize("lost_index", range(10, 20))
def test_lost_packet_gives_no_corrupt_frame(codec, b_frame_count, lost_index):
    packets = [packet for packet in encode_packets(codec, b_frame_count) if packet[0] != lost_index]
    shown_indices = decode_stream(packets, codec)
    assert shown_indices == sorted(shown_indices)
    assert shown_indices[:7] == ALL_INDICES[:7]
    assert shown_indices[-10:] == ALL_INDICES[-10:]


@pytest.mark.parametrize(
    "parameters", [":cabac=0:8x8dct=0:weightp=0", ":cqm=jvt", ":cqm4=" + "20," * 15 + "30", ":slices=4"]
)
def test_h264_loss_is_detected_with_other_encoder_settings(parameters):
    packets = encode_packets("h264", 0, parameters)
    assert decode_stream(packets[:4] + packets[5:], "h264") == ALL_INDICES[:4] + ALL_INDICES[10:]


def test_truncated_packet_gives_no_corrupt_frame():
    packets = list(encode_packets())
    frame_index, data = packets[4]
    packets[4] = (frame_index, data[: len(data) // 2])
    assert decode_stream(packets, "h264") == ALL_INDICES[:4] + ALL_INDICES[10:]


def test_parameter_sets_in_their_own_message_are_not_a_frame():
    (_, first_data), *other_packets = encode_packets()
    slice_offset = first_data.index(b"\x00\x00\x01\x65")
    decoder = VideoStreamDecoder()
    packets = [(0, first_data[:slice_offset]), (0, first_data[slice_offset:]), *other_packets]
    assert decode_stream(packets, "h264", decoder) == ALL_INDICES
    assert decoder.packet_count == FRAME_COUNT


def test_decoder_survives_invalid_data_and_a_codec_change():
    decoder = VideoStreamDecoder()
    with pytest.raises(AquaError, match="expected Annex B"):
        decoder.decode_packet(make_packet(0, b"", "h264"), 0)
    assert decoder.decode_packet(make_packet(0, b"\x00\x00\x01\x67\x00\x00\x01\x65", "h264"), 0) == []
    assert decode_stream(encode_packets("h264"), "h264", decoder) == ALL_INDICES
    assert decode_stream(encode_packets("h265"), "h265", decoder) == ALL_INDICES


@pytest.mark.parametrize(
    ("encoding", "expected_codec"),
    [("libx264", "h264"), ("h264;yuv420p;bgr8;bgr8", "h264"), ("hevc_nvenc", "hevc"), ("libx265", "hevc")],
)
def test_ffmpeg_packet_encoding_selects_the_codec(encoding, expected_codec):
    message = SimpleNamespace(header=None, encoding=encoding, pts=0, data=b"")
    assert parse_video_packet(message).codec_name == expected_codec


def test_unsupported_video_format_is_named():
    with pytest.raises(AquaError, match="'vp9' is not supported"):
        parse_video_packet(SimpleNamespace(timestamp=None, frame_id="", format="vp9", data=b""))
