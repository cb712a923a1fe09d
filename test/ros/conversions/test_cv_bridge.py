"""Image conversions compared with the real cv_bridge, which runs under the system's Python."""

import json
import subprocess

import numpy as np
import pytest
from sensor_msgs.msg import Image

from aqua_perception.ros.conversions.images import build_compressed_image_message, build_image_message
from helpers.ros_client import decode_pixels, make_header

SYSTEM_PYTHON = "/usr/bin/python3"
ENCODINGS = [
    *(f"{name}{bit_depth}" for name in ("bgr", "rgb", "bgra", "rgba", "mono") for bit_depth in (8, 16)),
    *(f"bayer_{pattern}8" for pattern in ("rggb", "bggr", "gbrg", "grbg")),
    "yuv422",
]
CV_BRIDGE_SCRIPT = """
import json, sys
import numpy as np
from cv_bridge import CvBridge
from sensor_msgs.msg import CompressedImage, Image

bridge = CvBridge()
rng = np.random.default_rng(0)
request = json.load(sys.stdin)
samples = {}
for encoding in request["encodings"]:
    dtype, channel_count = bridge.encoding_to_dtype_with_channels(encoding)
    image = rng.integers(0, np.iinfo(dtype).max, (8, 12, channel_count), dtype).squeeze()
    message = bridge.cv2_to_imgmsg(image, encoding)
    samples[encoding] = {
        "fields": {name: getattr(message, name) for name in ("encoding", "width", "height", "step", "is_bigendian")},
        "data": list(message.data),
        "bgr": bridge.imgmsg_to_cv2(message, "bgr8").tolist(),
    }
raw_message = Image(**request["raw_fields"], data=bytes(request["raw_data"]))
jpeg_message = CompressedImage(format=request["jpeg_format"], data=bytes(request["jpeg_data"]))
response = {
    "samples": samples,
    "raw_as_rgb": bridge.imgmsg_to_cv2(raw_message, "rgb8").tolist(),
    "jpeg_as_bgr": bridge.compressed_imgmsg_to_cv2(jpeg_message, "bgr8").tolist(),
}
json.dump(response, sys.stdout)
"""


def find_cv_bridge_interpreter():
    """Return a command with a sourced ROS's cv_bridge or, isolated from the ROS 2 on the path, with Debian's."""
    for command in ([SYSTEM_PYTHON], [SYSTEM_PYTHON, "-I"]):
        if subprocess.run([*command, "-c", "import cv_bridge.boost.cv_bridge_boost"]).returncode == 0:
            return command
    pytest.skip("requires cv_bridge: apt install python3-cv-bridge python3-sensor-msgs")


@pytest.fixture(scope="module")
def image(seabed_image):
    return seabed_image[:16, :24]


@pytest.fixture(scope="module")
def jpeg_message(image):
    return build_compressed_image_message(make_header(0), image)


@pytest.fixture(scope="module")
def cv_bridge_response(image, jpeg_message):
    raw_message = build_image_message(make_header(0), image)
    request = {
        "encodings": ENCODINGS,
        "raw_fields": {name: getattr(raw_message, name) for name in ("encoding", "width", "height", "step")},
        "raw_data": list(raw_message.data),
        "jpeg_format": jpeg_message.format,
        "jpeg_data": list(jpeg_message.data),
    }
    command = [*find_cv_bridge_interpreter(), "-c", CV_BRIDGE_SCRIPT]
    result = subprocess.run(command, input=json.dumps(request), stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(result.stdout)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_decoded_image_matches_cv_bridge(cv_bridge_response, encoding):
    sample = cv_bridge_response["samples"][encoding]
    message = Image(**sample["fields"], data=bytes(sample["data"]))
    assert np.abs(decode_pixels(message) - np.array(sample["bgr"])).max() <= 1


def test_image_message_is_readable_by_cv_bridge(cv_bridge_response, image):
    assert cv_bridge_response["raw_as_rgb"] == image[..., ::-1].tolist()


def test_compressed_image_message_is_readable_by_cv_bridge(cv_bridge_response, jpeg_message):
    assert np.abs(decode_pixels(jpeg_message) - np.array(cv_bridge_response["jpeg_as_bgr"])).max() <= 2
