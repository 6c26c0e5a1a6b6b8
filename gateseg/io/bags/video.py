"""Topics whose messages are the packets of a video."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, cast

import av

from gateseg.core.images import MAX_PIXELS
from gateseg.io.bags.images import encoding_of
from gateseg.io.bags.messages import payload
from gateseg.io.video.timeline import decode

# What a format or an encoder is called, such as h264, libx264 or hevc_nvenc -> FFmpeg's decoder
_CODECS = {"264|avc": "h264", "265|hevc": "hevc", "av1": "libdav1d", "vp9": "vp9", "vp8": "vp8"}


def video_codec(message: Any) -> str | None:
    """Return the decoder for a message that is a video packet."""
    encoding = encoding_of(message)
    return next((codec for pattern, codec in _CODECS.items() if re.search(pattern, encoding)), None)


def video_decoder(codec: str) -> av.VideoCodecContext:
    """Return a decoder with one thread, so that damage always gives the same pixels."""
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
    decoder.thread_count, decoder.options = 1, {"max_pixels": str(MAX_PIXELS)}
    return decoder


def pictures(decoder: av.VideoCodecContext, messages: Iterable[tuple[int, Any]]) -> Iterator[av.VideoFrame]:
    """Yield the frames of numbered messages in presentation order, each with its message's number as `pts`."""

    def packets() -> Iterator[av.Packet]:
        for number, message in messages:
            if len(data := payload(message)):  # an empty packet would end the stream
                packet = av.Packet(len(data))  # FFmpeg's own buffer has the padding that decoders read into
                packet.update(data.tobytes())
                packet.pts = number
                yield packet

    decoder.flush_buffers()
    return decode(decoder, packets())
