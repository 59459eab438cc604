"""Values that `set_incidentals_aside` has moved. The encoder never writes one."""

from ..form import aside_of
from ..incidental import TAG
from .kind import Kind

INCIDENTAL = Kind(
    TAG,
    lambda cls: False,
    lambda encoder, value: {},
    lambda decoder, node: decoder.aside({"value": aside_of(node)["value"]})["value"],
)
