# Published at 1 Hz, once the camera has covered some of the seabed.

std_msgs/Header header  # the fixed frame, and the stamp of the last localized image
float64 area            # covered seabed area in square metres, with overlaps counted once
ClassDensity[] classes
