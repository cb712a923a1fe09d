"""The `ros2 launch` command of the embedded runtime, implemented with the standard launch library."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ros2cli.command import CommandExtension


class LaunchCommand(CommandExtension):
    """Run a launch file."""

    def add_arguments(self, parser: ArgumentParser, cli_name: str) -> None:
        parser.add_argument(
            "arguments", nargs="+", metavar="ARGUMENT", help="PACKAGE FILE or a path, then name:=value pairs"
        )
        parser.add_argument("-s", "--show-args", "--show-arguments", action="store_true", help="list the arguments")
        parser.add_argument("-n", "--noninteractive", action="store_true", help="forward every signal to the nodes")
        parser.add_argument("-d", "--debug", action="store_true", help="show tracebacks and debug messages")

    def main(self, *, parser: ArgumentParser, args: Namespace) -> int | str:
        # Every ros2 invocation imports every command, so slow imports are deferred.
        from launch.actions import IncludeLaunchDescription
        from launch.launch_description_sources import AnyLaunchDescriptionSource

        from launch import LaunchDescription, LaunchService

        launch_path, assignments = _resolve_launch_file(args.arguments)
        launch_arguments = []
        for assignment in assignments:
            name, _, value = assignment.partition(":=")
            if not name or not value:
                return f"malformed launch argument '{assignment}', expected name:=value"
            launch_arguments.append((name, value))
        source = AnyLaunchDescriptionSource(str(launch_path))
        description = LaunchDescription([IncludeLaunchDescription(source, launch_arguments=launch_arguments)])
        if args.show_args:
            for argument in description.get_launch_arguments():
                default = "".join(substitution.describe() for substitution in argument.default_value or ())
                print(f"{argument.name}:\n    {argument.description}\n    (default: {default})")
            return 0
        is_noninteractive = args.noninteractive or not sys.stdin.isatty()
        service = LaunchService(argv=assignments, noninteractive=is_noninteractive, debug=args.debug)
        service.include_launch_description(description)
        return service.run()


def _resolve_launch_file(arguments: list[str]) -> tuple[Path, list[str]]:
    """Return the launch file that the leading `arguments` name, and the remaining arguments."""
    from ament_index_python import PackageNotFoundError, get_package_share_path

    if Path(arguments[0]).is_file():
        return Path(arguments[0]), arguments[1:]
    package = arguments[0]
    try:
        share_directory = get_package_share_path(package)
    except (PackageNotFoundError, ValueError):
        raise SystemExit(f"'{package}' is neither a launch file nor a package") from None
    paths_by_name = {path.name: path for path in share_directory.rglob("*launch.*") if path.suffix != ".pyc"}
    if len(arguments) < 2 or arguments[1] not in paths_by_name:
        raise SystemExit(f"expected one of the launch files of '{package}': {', '.join(sorted(paths_by_name))}")
    return paths_by_name[arguments[1]], arguments[2:]
