# Published for every processed frame, with that frame's header, and at 2 Hz while the input is timed out.

std_msgs/Header header
bool stale  # true if the input has timed out or the camera check fails; the counts are then the last known values
ClassCount[] classes
