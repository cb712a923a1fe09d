"""Alert events: the lines of the alert log, and the bodies of webhook requests."""

import html
import uuid
from dataclasses import asdict
from datetime import datetime, timezone
from pathlib import PurePath
from typing import Any

from aqua_perception.counting.alerts import Alert

Event = dict[str, Any]


def create_event(alert: Alert, camera_name: str) -> Event:
    """Return the event of an alert's transition. Chat services display its `text`."""
    transition = "raised" if alert.active else "cleared"
    text = f"{camera_name}: {alert.rule} {transition}: {alert.message}"
    return {
        "event": uuid.uuid4().hex,
        "time": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "camera": camera_name,
        **asdict(alert),
        "text": html.escape(text, quote=False),  # or a pond's name could be read as markup
    }


def remove_snapshot_prefix(text: str, snapshot_path: str) -> str:
    """Return `text` with an absolute `snapshot_path` made relative to the camera's directory."""
    path = PurePath(snapshot_path)
    if not path.is_absolute():
        return text
    relative_path = f"{path.parent.name}/{path.name}"
    escaped_path = html.escape(snapshot_path, quote=False)
    return text.replace(snapshot_path, relative_path).replace(escaped_path, relative_path)


def remove_local_paths(event: Event) -> Event:
    """Return the event as it may leave the machine."""
    snapshot_path = str(event.get("snapshot", ""))
    return {
        key: remove_snapshot_prefix(value, snapshot_path) if isinstance(value, str) else value
        for key, value in event.items()
    }
