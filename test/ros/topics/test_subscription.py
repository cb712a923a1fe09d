import numpy as np
from sensor_msgs.msg import Image, Range

from helpers.ros_client import decode_pixels, find_by_header, make_header


def test_subscription_reports_a_topic_of_the_wrong_type(ros_client):
    ros_client.create_publisher("image", Range)
    node = ros_client.start_node("restoration")
    expected_message = "has type sensor_msgs/msg/Range, expected sensor_msgs/msg/Image"
    assert ros_client.wait_until(lambda: expected_message in node.output)


def test_bit_depth_is_inferred_per_topic(ros_client):
    camera = ros_client.create_publisher("image", Image)
    restored_images = ros_client.collect_messages("image_restored", Image)
    ros_client.start_node("restoration", parameters={"strength": 0.0})

    def restore_12_bit_frame(value):
        header = make_header(value)
        data = np.full((48, 64), value << 4, "<u2").tobytes()
        message = Image(header=header, width=64, height=48, step=128, encoding="mono16", data=data)
        restored = ros_client.wait_until(
            lambda: find_by_header(restored_images, header), lambda: camera.publish(message)
        )
        return decode_pixels(restored).mean()

    assert [restore_12_bit_frame(value) for value in (70, 60)] == [70, 60]  # 60 << 4 also fits in 10 bits
