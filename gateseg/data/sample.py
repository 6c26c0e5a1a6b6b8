"""One training sample."""

from dataclasses import dataclass, field

import numpy as np

from gateseg.geometry.edges import Labels


@dataclass(frozen=True)
class Sample:
    """A picture and what is known about it."""

    image: np.ndarray
    """RGB uint8, (H, W, 3)."""
    labels: Labels | None = field(default_factory=Labels)
    """None when nobody has labelled it, which is not the same as having no gate."""
    sequence: str = ""
    """The scene or recording that it is from. Training and validation never share one."""
    name: str = ""
    valid: np.ndarray | None = None
    """The pixels on which the labels are valid, (H, W) bool. None means all."""
    target: np.ndarray | None = None
    """A dense training target in place of the edges, (h, w) uint8 over the whole frame."""
    boxes: np.ndarray | None = None
    """(G, 2, 2): boxes round the gates of a frame that has no other labels. They are scored on, and not stored."""
    jpeg: bytes | None = None
    """What to store for `image`, if it came from a JPEG and is unchanged."""
