"""The base class of settings. Nodes expose settings as ROS parameters, and commands expose them as options."""

from collections.abc import Mapping
from typing import Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from typing_extensions import Self

from aqua_perception.errors import AquaError

_MAX_QUOTED_VALUE_LENGTH = 200


def _normalize_keyword(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


CASE_INSENSITIVE = BeforeValidator(_normalize_keyword)  # makes a keyword field ignore case and surrounding whitespace


class Settings(BaseModel):
    """A pydantic model whose fields each declare a description and a range. A `frozen` field is read only at start-up.

    To change a value, replace the whole object, so that no frame is processed with a partial update.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def validate_values(cls, **values: Any) -> Self:
        """Create settings from values that a user supplied.

        Raises:
            AquaError: If a value is missing, unknown or invalid. The message names every such field.
        """
        try:
            return cls(**values)
        except ValidationError as error:
            raise AquaError(_format_validation_error(error, values)) from error

    @field_validator("*", mode="wrap")
    @classmethod
    def _reject_boolean_as_number(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        """YAML reads `off` and `no` as false, which pydantic would accept as 0."""
        result = handler(value)
        if isinstance(value, bool) and not isinstance(result, bool):
            raise ValueError("it must be a number")
        return result


def _format_validation_error(error: ValidationError, values: Mapping[str, Any]) -> str:
    messages_by_field: dict[str, str] = {}
    for details in error.errors():
        field_name = _get_field_name(details["loc"], values)
        reason = details["msg"].removeprefix("Value error, ")
        if not field_name:  # a model-level error: its input is every value, which may include secrets
            return reason
        if details["type"] == "missing":
            message = f"'{field_name}' is required"
        elif details["type"] == "extra_forbidden":
            message = f"'{field_name}' is not a known setting"
        else:
            quoted_value = repr(details["input"])[:_MAX_QUOTED_VALUE_LENGTH]
            if "://" in quoted_value:  # a URL may contain a password
                quoted_value = "this value"
            message = f"'{field_name}' cannot be {quoted_value}: {reason}"
        messages_by_field.setdefault(field_name, message)
    return "; ".join(messages_by_field.values())


def _get_field_name(location: tuple[int | str, ...], values: Any) -> str:
    """Return the dotted field name of an error's `location`, without the union member that pydantic appends."""
    name_parts = []
    for key in location:
        if isinstance(values, dict):
            name_parts.append(str(key))
            values = values.get(key)
    return ".".join(name_parts)
