from aqua_perception_msgs.msg import Alert as AlertMessage

from aqua_perception.counting.alerts import Alert, AlertManager
from aqua_perception.ros.topics.alert_publisher import AlertPublisher
from helpers.ros_client import TRANSIENT_LOCAL_QOS, make_header


def test_late_subscriber_receives_an_active_alert_older_than_the_history(ros_client):
    manager = AlertManager()
    publisher = AlertPublisher(ros_client.node, manager.active)
    flapping = [Alert("flapping", "", "info", index % 2 == 0, index, "") for index in range(500)]
    for index, alert in enumerate([Alert("old", "", "error", True, 1, ""), *flapping]):
        manager.apply_transitions([alert])
        publisher.publish(make_header(index), alert)
    alerts = ros_client.collect_messages("alerts", AlertMessage, TRANSIENT_LOCAL_QOS)
    ros_client.wait_until(lambda: any(alert.count == 499 for alert in alerts))
    assert {alert.rule: alert.active for alert in alerts} == {"old": True, "flapping": False}
