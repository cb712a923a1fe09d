"""Queue depths and QoS profiles."""

from rclpy.qos import DurabilityPolicy, QoSProfile

IMAGE_QUEUE_DEPTH = 5
COMPRESSED_QUEUE_DEPTH = 30  # one lost video packet invalidates all frames up to the next keyframe
RESULT_QUEUE_DEPTH = 100


def create_transient_local_qos(depth: int) -> QoSProfile:
    """Return a reliable profile under which a late subscriber receives the last `depth` messages."""
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)
