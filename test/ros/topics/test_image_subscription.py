"""H.264 on a live topic."""

import itertools

from sensor_msgs.msg import CompressedImage

from helpers.ros_client import decode_pixels, make_header
from helpers.video_messages import FRAME_COUNT, encode_packets, read_frame_index


def test_video_topic_gives_intact_frames_with_their_stamps(ros_client):
    restored_images = ros_client.collect_messages("image_restored/compressed", CompressedImage)
    node = ros_client.start_node("restoration", parameters={"strength": 0.0})
    ros_client.wait_until(lambda: ros_client.node.count_subscribers(f"{ros_client.namespace}/image"))
    camera = ros_client.create_publisher("image", CompressedImage, 100)  # the node has subscribed to `Image`
    packets = encode_packets("h264", b_frame_count=3)
    loop_indices = itertools.count()

    def publish_packets(selected_packets):
        first_stamp = FRAME_COUNT * next(loop_indices)
        for frame_index, data in selected_packets:
            camera.publish(CompressedImage(header=make_header(first_stamp + frame_index), format="h264", data=data))

    ros_client.wait_until(lambda: "waiting for a keyframe" in node.output, lambda: publish_packets(packets[3:6]))
    assert restored_images == []
    ros_client.wait_until(lambda: len(restored_images) > 10, lambda: publish_packets(packets[:10]))
    image_count = len(restored_images)
    ros_client.wait_until(
        lambda: len(restored_images) > image_count + 10, lambda: publish_packets(packets[:1] + packets[2:10])
    )
    for message in restored_images:
        assert read_frame_index(decode_pixels(message)) == message.header.stamp.sec % FRAME_COUNT
