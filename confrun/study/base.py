"""What every section of the study file has in common."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A part of the study file. The docstring under each key is that key's documentation."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )
