# Published when an alert is raised or cleared. The latest message for a rule is that rule's current state.

uint8 INFO=0
uint8 WARNING=1
uint8 ERROR=2

std_msgs/Header header
string rule      # the rule name, "<rule>/<track id>" for a per-object alert, "stale" or "camera_<condition>"
string class_id  # the class name; empty for a rule over all classes
uint8 severity   # INFO, WARNING or ERROR
bool active      # true when raised, false when cleared
uint32 count     # the count that the rule evaluates; 0 for a density or distance rule
string message   # a human-readable description
