"""What the user says of a gate, on the command line or on the page."""

from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationInfo, field_validator, model_validator

from gateseg.core.config import Settings
from gateseg.geometry.gates import Gate

GATE_KEYS = "shape", "frame", "leds", "support", "rows", "columns"


class Choices(Settings):
    """Keys of a gate file, and how to read its photo. What is None is judged from the photo."""

    shape: str | None = None
    frame: str | None = None
    leds: str | None = None
    support: str | None = None
    rows: int | None = None
    columns: int | None = None
    through_camera: bool | None = None
    """Whether the photo was taken with the calibrated camera."""
    has_back: bool = False
    """Whether there is a photo of its back too, so that it must be flat."""

    @field_validator(*GATE_KEYS)
    @classmethod
    def _as_in_a_gate(cls, value: Any, info: ValidationInfo) -> Any:
        field = Gate.model_fields[str(info.field_name)]
        kind: Any = Annotated[field.annotation, field]
        return None if value is None else TypeAdapter(kind).validate_python(value)

    @model_validator(mode="after")
    def _check_together(self) -> "Choices":
        if self.frame == "pipe" and self.has_back:
            raise ValueError("a pipe has no flat back for --back-photo. Leave that out, or choose another frame")
        rest = {"opening": 1, "border": 0.1, "depth": 0.1}
        Gate.model_validate(rest | self.given())
        return self

    def given(self) -> dict[str, Any]:
        """Return the gate's keys that are not left open."""
        return self.model_dump(include={*GATE_KEYS}, exclude_none=True)
