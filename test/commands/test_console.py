import os

from aqua_perception.commands.console import print_line, print_table


def test_print_table_escapes_control_characters_in_headers_and_cells(capsys):
    print_table(["a\x1b[2J", "b\x9b"], [["c\n\u202e", "d\x07"]])
    header_line, _, row_line = capsys.readouterr().out.strip().splitlines()
    assert header_line.split() == [r"a\x1b[2J", r"b\x9b"]
    assert row_line.split() == [r"c\n\u202e", r"d\x07"]


def test_print_line_keeps_printable_text_and_escapes_invalid_utf8(capsys):
    print_line("Tauchgang Ø 海", os.fsdecode(b"\xff\r"))
    assert capsys.readouterr().out == "Tauchgang Ø 海 \\udcff\\r\n"
