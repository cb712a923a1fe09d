# Copy this file and pass it as params_file:=. Parameters that the copy omits keep the values below. See docs/farm.md.

/**/restoration:
  ros__parameters:
    mode: surface  # applies to image_restored, and so to a detector that reads it

/**/detector:
  ros__parameters:
    model: dwm-fast
    confidence: auto  # the model's own threshold, or a number from 0 to 1

/**/counter:
  ros__parameters:
    fixed_camera: true
    stale_after: 10.0              # seconds without detections after which `stale` is raised
    state_folder: aqua_perception  # relative to ~/.ros, unless it starts with / or ~
    webhook: ""                    # a URL to which each alert is posted

    # Polygon vertices in pixels. Without ponds, the entire image is monitored. Masks are excluded.
    # ponds:
    #   north: [[40, 200], [900, 180], [950, 530], [10, 530]]
    # masks:
    #   aerator: [[400, 300], [520, 300], [520, 380], [400, 380]]

    # Rules that you add apply beside this one. `dead_fish: false` disables it.
    alerts:
      dead_fish:
        class_id: dead_fish
        count: each  # one alert per fish
        severity: warning
