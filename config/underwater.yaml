# Copy this file and pass it as params_file:=. The copy replaces it, including its alert rules.
# docs/nodes.md lists every parameter.

/**/detector:
  ros__parameters:
    confidence: auto  # the model's own threshold, or a number from 0 to 1

/**/counter:
  ros__parameters:
    fixed_frame: odom          # the TF frame of positions and the map; docs/map.md lists the required inputs
    wanted: ""                 # the target classes of `nearest`, such as "holothurian, scallop"; empty for all
    alerts:
      sea_cucumber:            # the rule name
        class_id: holothurian
        threshold: 1           # the visible count at which the alert is raised
        hold: 0.5              # seconds for which the count must stay past the threshold to raise or clear it
        cool_down: 10.0        # seconds after clearing during which it is not raised again
        severity: info
      urchin_barren:
        class_id: echinus
        threshold: 10
        hold: 2.0
        cool_down: 30.0
        severity: warning
