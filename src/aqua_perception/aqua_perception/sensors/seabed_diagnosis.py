"""Explains why a localized camera cannot map anything."""

from aqua_perception.mapping.camera_view import MAX_RANGE, CameraView
from aqua_perception.sensors.headers import get_up_sign


def diagnose_missing_seabed(view: CameraView) -> str | None:
    """Return why no ray meets the seabed, or None if one does. The text is the same for all views with one cause."""
    if view.is_seabed_in_range:
        return None
    up_sign = get_up_sign(view.fixed_frame)
    altitude = up_sign * (view.position[2] - view.seabed_z)
    if altitude <= 0:
        cause = "the camera is below it; check seabed_z, the altimeter's frame and the camera's height"
    elif altitude >= MAX_RANGE:
        cause = f"the altitude is over {MAX_RANGE:g} m"
    elif up_sign * view.pose[2, 2] > 0.5:
        cause = "the camera looks up; check camera_mount, odometry_axes, and that the image's frame is an optical one"
    else:
        cause = f"the camera looks too far ahead to see it within {MAX_RANGE:g} m; check camera_mount or TF"
    return f"no ray meets the seabed: {cause}"
