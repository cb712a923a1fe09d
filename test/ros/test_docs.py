"""Checks the reference pages against the code that they describe."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from aqua_perception_msgs.msg import Alert, ClassCount, Counts
from launch.actions import DeclareLaunchArgument

from aqua_perception.ros.launching.description import build_launch_description
from helpers.ros_client import TRANSIENT_LOCAL_QOS

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
MESSAGE_DIRECTORY = REPOSITORY_ROOT / "src" / "aqua_perception_msgs" / "msg"
GENERATOR = runpy.run_path(str(REPOSITORY_ROOT / "tools" / "generate_parameter_tables.py"))


def read_page(page_name):
    return (REPOSITORY_ROOT / "docs" / page_name).read_text("utf-8")


def read_section(page_name, heading):
    """Return the text between `heading` and the next heading."""
    return read_page(page_name).split(f"# {heading}\n")[1].split("\n#")[0]


def extract_code_block(section):
    return re.search(r"```\w+\n(.*?)```", section, re.DOTALL)[1]


def parse_declarations(definition):
    """Return the type and name of each field and constant of a message definition."""
    declarations = (line.partition("#")[0].split() for line in definition.splitlines())
    return [declaration for declaration in declarations if declaration]


def read_expanded_declarations(message_name):
    """Return the declarations of a `.msg` file, each followed by those of its type if that is in the same package."""
    declarations = []
    for type_name, name in parse_declarations((MESSAGE_DIRECTORY / f"{message_name}.msg").read_text("utf-8")):
        declarations.append([type_name, name])
        element_type = type_name.removesuffix("[]")
        if (MESSAGE_DIRECTORY / f"{element_type}.msg").exists():
            declarations += read_expanded_declarations(element_type)
    return declarations


def test_parameter_tables_are_current():
    page = read_page("nodes.md")
    assert GENERATOR["update_tables"](page) == page, "run `./run python tools/generate_parameter_tables.py`"


@pytest.mark.parametrize("table_name", GENERATOR["SETTINGS_CLASSES"])
def test_node_reference_contains_the_table_of_each_settings_class(table_name):
    assert GENERATOR["format_table"](GENERATOR["SETTINGS_CLASSES"][table_name]) in read_page("nodes.md")


def test_update_tables_replaces_an_outdated_table():
    page = "Before\n<!-- generated parameter table: player -->\n| `removed` | `1` |\n\nAfter\n"
    updated_page = GENERATOR["update_tables"](page)
    assert "removed" not in updated_page
    assert "| `source` | required | string | no |" in updated_page
    assert "| `rate` | `15.0` | 0.01 to 240 | no |" in updated_page
    assert "| `loop` | `false` | boolean | yes |" in updated_page
    assert updated_page.startswith("Before\n")
    assert updated_page.endswith(" |\n\nAfter\n")


def test_launch_page_lists_each_argument_with_its_default():
    entities = build_launch_description("underwater", overlay_input="restored").entities
    arguments = [entity for entity in entities if isinstance(entity, DeclareLaunchArgument)]
    expected_defaults = {argument.name: argument.default_value[0].text for argument in arguments}
    expected_defaults["params_file"] = "config/underwater.yaml"  # the declared path is absolute

    rows = re.findall(r"^\| `(\w+)` \| (?:none|`(.*?)`)", read_section("launch.md", "Arguments"), re.MULTILINE)
    assert dict(rows) == expected_defaults


@pytest.mark.parametrize("message_name", ["Counts", "Alert", "Densities"])
def test_interfaces_page_has_the_current_message_definition(message_name):
    definition = extract_code_block(read_section("interfaces.md", message_name))
    assert parse_declarations(definition) == read_expanded_declarations(message_name)


def test_minimal_subscriber_prints_counts_and_an_earlier_alert(ros_client):
    alert_publisher = ros_client.create_publisher("alerts", Alert, TRANSIENT_LOCAL_QOS)
    alert_publisher.publish(Alert(rule="crowded", active=True, message="10 echinus in view"))
    counts_publisher = ros_client.create_publisher("counts", Counts)
    counts = Counts(classes=[ClassCount(class_id="echinus", visible=10, total=12)])

    script = extract_code_block(read_section("interfaces.md", "Minimal subscriber"))
    arguments = ros_client.build_ros_arguments({"/aqua/alerts": "alerts", "/aqua/counts": "counts"})
    listener = ros_client.start_process(sys.executable, "-c", script, *arguments)

    expected_lines = {"crowded raised 10 echinus in view", "{'echinus': 12}"}
    ros_client.wait_until(
        lambda: expected_lines <= set(listener.output.splitlines()), lambda: counts_publisher.publish(counts)
    )
