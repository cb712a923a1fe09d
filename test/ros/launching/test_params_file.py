import pytest

from aqua_perception.counting.settings import CounterSettings
from aqua_perception.errors import AquaError
from aqua_perception.ros.launching.params_file import read_params_file
from helpers.fixtures import write_file

SECTION_BODY = "\n  ros__parameters:\n    confidence: 0.7\n"
TWO_CAMERA_NODES = ("detector", "front/counter", "down/counter")


def read_text(directory, text, encoding="utf-8", node_names=("detector", "counter")):
    path = write_file(directory / "params.yaml", text.encode(encoding))
    return read_params_file(path, "/rov1/front", node_names).configs


def format_sections(sections_by_parameter):
    lines = [f"{section}: {{ros__parameters: {{{name}: 1}}}}" for name, section in sections_by_parameter.items()]
    return "\n".join(lines)


@pytest.mark.parametrize(
    "section", ["/**/detector", "detector", "/rov1/front/detector", "/*/front/detector", "**/detector", "detector\xa0"]
)
def test_section_applies_only_to_its_node(tmp_path, section):
    configs = read_text(tmp_path, f"'{section}':{SECTION_BODY}")
    assert configs["detector"].node_parameters == {"confidence": 0.7}
    assert configs["counter"].node_parameters == {}


def test_wildcard_section_is_shared_and_other_namespaces_are_ignored(tmp_path):
    config = read_text(tmp_path, f"/**:{SECTION_BODY}/rov2/detector:{SECTION_BODY}")["detector"]
    assert config.shared_parameters == {"confidence": 0.7}
    assert config.node_parameters == {}


def test_nested_keys_become_a_namespace_and_a_dotted_name(tmp_path):
    configs = read_text(tmp_path, "rov1:\n front:\n  counter:\n   ros__parameters: {alerts: {a: {hold: 1}}}\n")
    assert configs["counter"].node_parameters == {"alerts.a.hold": 1}


def test_section_applies_to_one_camera_or_to_all(tmp_path):
    sections = {
        "a": "/**/counter",
        "b": "/rov1/front/counter",
        "c": "counter",
        "d": "/rov1/front/down/counter",
        "e": "/**/detector",
    }
    configs = read_text(tmp_path, format_sections(sections), node_names=TWO_CAMERA_NODES)
    assert list(configs["front/counter"].node_parameters) == ["a", "b", "c"]
    assert list(configs["down/counter"].node_parameters) == ["a", "b", "c", "d"]
    assert list(configs["detector"].node_parameters) == ["e"]


@pytest.mark.parametrize("step", [1, -1], ids=["specific last", "specific first"])
def test_most_specific_section_applies_in_any_order(tmp_path, step):
    sections = ["/**/counter", "counter", "/**/down/counter"]
    lines = [f"{section}: {{ros__parameters: {{dwell: {index}}}}}" for index, section in enumerate(sections)]
    configs = read_text(tmp_path, "\n".join(lines[::step]), node_names=TWO_CAMERA_NODES)
    assert [configs[name].get_parameter("dwell") for name in ("front/counter", "down/counter")] == [1, 2]


def test_sections_of_other_nodes_are_reported(tmp_path):
    other_sections = ["rov2/counter", "**/tracker", "counter2", "counter_rear"]
    text = format_sections({f"a{index}": f"/{name}" for index, name in enumerate(["**/counter", *other_sections])})
    path = write_file(tmp_path / "params.yaml", text)
    assert read_params_file(path, "/rov1", ["counter"]).unused_sections == other_sections


def test_misspelt_camera_is_rejected(tmp_path):
    text = format_sections({"a": "/**/counter", "b": "/**/Down/counter"})
    with pytest.raises(AquaError, match="the camera's name is 'down'"):
        read_text(tmp_path, text, node_names=TWO_CAMERA_NODES)


def test_names_and_coordinates_are_read_as_written(tmp_path):
    text = "counter: {ros__parameters: {masks: , ponds: {No: [040, 9], 01: [], 1.10: [], No. 1: []}}}"
    expected = {"ponds.No": [40, 9], "ponds.01": [], "ponds.1.10": [], "ponds.No. 1": []}
    assert read_text(tmp_path, text)["counter"].node_parameters == expected


def test_merge_keys_are_resolved(tmp_path):
    text = "counter: {ros__parameters: {alerts: {a: &a {hold: 1}, b: {<<: *a, threshold: 2}}}}"
    assert read_text(tmp_path, text)["counter"].get_parameter("alerts.b.hold") == 1


@pytest.mark.parametrize("entries", ["\n    webhook:https://u:s3cret@host", " {webhook:https://u:s3cret@host}"])
def test_syntax_error_does_not_quote_a_password(tmp_path, entries):
    with pytest.raises(AquaError, match="'webhook' must be followed") as error:
        read_text(tmp_path, f"counter:\n  ros__parameters:{entries}")
    assert "s3cret" not in str(error.value)


def test_detector_section_for_one_camera_is_rejected(tmp_path):
    text = format_sections({"a": "/**/counter", "b": "/rov1/front/down/detector"})
    with pytest.raises(AquaError, match="share one detector"):
        read_text(tmp_path, text, node_names=TWO_CAMERA_NODES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_params_file_accepts_windows_encodings(tmp_path, encoding):
    configs = read_text(tmp_path, f"# Tauchgang Ø\ndetector:{SECTION_BODY}".replace("\n", "\r\n"), encoding)
    assert configs["detector"].node_parameters == {"confidence": 0.7}


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        pytest.param("", "has no 'ros__parameters' sections", id="empty"),
        pytest.param("detector:\n  confidence: 0.7", "'detector.confidence' must be nested", id="no ros__parameters"),
        pytest.param("detector:\n\tros__parameters: {}", "line 2", id="tab"),
        pytest.param(f"/aqua/detector:{SECTION_BODY}", "no section for any node in '/rov1/front'", id="namespace"),
        pytest.param(f"detector:{SECTION_BODY}detector:{SECTION_BODY}", "duplicate key 'detector'", id="duplicate"),
        pytest.param(
            f"counter:{SECTION_BODY}Detecter:{SECTION_BODY}",
            "'Detecter', but the node's name is 'detector'",
            id="misspelt node",
        ),
        pytest.param(
            f"counter:{SECTION_BODY}/**/countr:{SECTION_BODY}", "'countr', but the node's name", id="second section"
        ),
        pytest.param(
            "detector:\n  ros__parameters:\n    confidence:0.9", "line 3: 'confidence' must be followed", id="no space"
        ),
        pytest.param("/**:\n  ros__parameters:\n    confidence = 0.9", "'confidence' must be followed", id="equals"),
        pytest.param("/**: {ros__parameters: {confidence:0.9}}", "'confidence' must be followed", id="flow style"),
        pytest.param(
            "counter:\n  ros__parameters:\n    state_folder: a\n      dwell:5", "continues on the next", id="joined"
        ),
        pytest.param("detector:\n  ros__parameters:\n  - confidence: 0.9", "'name: value' entries", id="list"),
        pytest.param("detector:\n  ros__parameters: 0.9", "'name: value' entries", id="scalar"),
        pytest.param("/**: {ros__parameters: {counter: {ros__parameters: {a: 1}}}}", "is nested", id="nested section"),
        pytest.param("counter: {ros__parameters: {a.b: 1, a: {b: 2}}}", "'a.b' .* set twice", id="dotted duplicate"),
        pytest.param(
            f"detector:{SECTION_BODY}/rov1/front/detector: {{ros__parameters: {{confidence: 1}}}}",
            "set twice",
            id="equivalent sections",
        ),
        pytest.param("detector: &a {ros__parameters: {a: *a}}", "exceeds the limit", id="recursive alias"),
        pytest.param("[" * 5000, "not valid YAML", id="deep nesting"),
        pytest.param("#" * 1_100_000, "larger than the limit", id="oversized"),
    ],
)
def test_invalid_params_file_is_rejected(tmp_path, text, expected_error):
    with pytest.raises(AquaError, match=expected_error):
        read_text(tmp_path, text)


@pytest.mark.parametrize(
    ("values", "expected_error"),
    [
        ({"alerts": {"a": {"hold": 1}}}, "'alerts.a.threshold' is required"),
        ({"alerts": {"a": {"threshold": 1, "hld": 1}}}, "'alerts.a.hld' is not a known setting"),
        ({"alerts": {"stale": {"threshold": 1}}}, "reserved"),
        ({"max_gap": float("nan")}, "'max_gap' cannot be nan"),
        ({"seabed_z": False}, "'seabed_z' cannot be False"),
        ({"webhook": ["https://user:password@host"]}, "'webhook' cannot be this value"),
    ],
)
def test_invalid_value_is_reported_with_its_dotted_name(values, expected_error):
    with pytest.raises(AquaError, match=expected_error):
        CounterSettings.validate_values(**values)


def test_rule_keywords_and_class_names_are_case_insensitive():
    rule_values = {"threshold": "3", "severity": "Error", "class_id": "Echinus"}
    rule = CounterSettings.validate_values(alerts={"a": rule_values}).alerts["a"]
    assert rule.threshold == 3
    assert rule.severity == "error"
    assert rule.matches_class("echinus")
    assert not rule.matches_class("scallop")
