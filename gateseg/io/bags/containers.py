"""ROS 1 bags, ROS 2 bags and MCAP files, read offline behind one interface."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from gateseg.core.errors import InputError, suggest
from gateseg.core.extras import require
from gateseg.io.bags.messages import ENCODINGS, decoder, kind_of
from gateseg.io.video.files import BAG_SUFFIXES


class Topic(NamedTuple):
    """A topic that has messages."""

    kind: str
    """Its message type, such as sensor_msgs/msg/Image."""
    messages: int
    encoding: str
    schema: Any = None


def is_bag(path: Path) -> bool:
    """Return whether a path is a bag file or a ROS 2 bag's folder."""
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(
            BAG_SUFFIXES.intersection(file.suffixes) for file in path.iterdir()
        )
    return path.suffix.lower() in BAG_SUFFIXES


def bag_files(path: Path) -> list[Path]:
    """Return the files that a bag consists of."""
    return sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]


class Container:
    """An open bag."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path = path
        self.topics: dict[str, Topic] = {}
        self._raw: Callable[[str, int | None, int | None], Iterator[tuple[int, bytes]]]
        (self._open_mcap if path.suffix.lower() == ".mcap" else self._open_rosbag)(stack)

    def _add(self, name: str, kind: str, count: int, encoding: str, schema: Any = None) -> None:
        if count:
            earlier = self.topics[name].messages if name in self.topics else 0
            self.topics[name] = Topic(kind_of(kind), earlier + count, encoding, schema)

    def _open_rosbag(self, stack: ExitStack) -> None:
        ros1 = self.path.suffix.lower() == ".bag" and self.path.is_file()
        reader = stack.enter_context(require(f"rosbags.rosbag{1 if ros1 else 2}", "bags").Reader(self.path))
        for connection in reader.connections:
            self._add(connection.topic, connection.msgtype, connection.msgcount, "ros1" if ros1 else "cdr")

        def raw(topic: str, start: int | None, stop: int | None) -> Iterator[tuple[int, bytes]]:
            connections = [connection for connection in reader.connections if connection.topic == topic]
            return ((time, message) for _, time, message in reader.messages(connections, start, stop))

        self._raw = raw

    def _open_mcap(self, stack: ExitStack) -> None:
        """rosbags reads only the MCAP files that ROS 2 wrote, and many come from ROS 1 or Foxglove."""
        reader = require("mcap.reader", "bags").make_reader(stack.enter_context(self.path.open("rb")))
        summary = reader.get_summary()
        if not summary or not summary.statistics:
            raise ValueError("it has no index")
        for number, channel in summary.channels.items():
            schema, count = (
                summary.schemas.get(channel.schema_id),
                summary.statistics.channel_message_counts.get(number, 0),
            )
            self._add(channel.topic, schema.name if schema else "no schema", count, channel.message_encoding, schema)

        def raw(topic: str, start: int | None, stop: int | None) -> Iterator[tuple[int, bytes]]:
            records = reader.iter_messages([topic], starting_at=start, ending_before=stop)
            return ((message.log_time, message.data) for *_, message in records)

        self._raw = raw

    def choose(self, wanted: str, kinds: tuple[str, ...], what: str) -> str:
        """Return the topic of this name, with or without its first slash, which must be of one of these types."""
        fitting = [name for name, topic in self.topics.items() if topic.kind in kinds]
        for name in fitting:
            if name.strip("/") == wanted.strip("/"):
                return name
        advice = suggest(wanted, fitting) if fitting else "It has none."
        raise InputError(f"{self.path}: '{wanted}' is not one of its {what} topics. {advice}")

    def messages(self, name: str, start: int | None = None, stop: int | None = None) -> Iterator[tuple[int, Any]]:
        """Yield when each of a topic's messages was recorded, in nanoseconds, and the message."""
        kind, _, encoding, schema = self.topics[name]
        if encoding not in ENCODINGS:
            raise InputError(
                f"{self.path}: the messages of {name} are encoded as {encoding}, which is not read. "
                f"Record them as one of {', '.join(ENCODINGS)}."
            )
        with _as_input_error(self.path):
            decode = decoder(kind, encoding, schema)
            for time, raw in self._raw(name, start, stop):
                try:
                    message = decode(raw)
                except Exception as error:  # each decoder has errors of its own
                    raise self.malformed(name, error) from None
                yield time, message

    def first(self, name: str) -> Any:
        """Return a topic's first message."""
        return next(self.messages(name))[1]

    def malformed(self, name: str, error: Exception) -> InputError:
        """Return the error for a message that lacks the fields of its type."""
        return InputError(
            f"{self.path}: a message of {name} is damaged, or is not a standard {self.topics[name].kind} "
            f"({str(error).rstrip('.')[:200]}). Check what wrote it."
        )


@contextmanager
def _as_input_error(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # three readers and their decompressors each have errors of their own
        tool = {".bag": "rosbag reindex", ".mcap": "mcap recover"}.get(path.suffix.lower(), "ros2 bag reindex")
        cause = str(error).rstrip(".")[:200] or type(error).__name__
        raise InputError(f"{path}: cannot be read as a bag ({cause}). If it was cut off, try `{tool}`.") from None


def open_container(path: Path) -> Container:
    """Open a bag. The last few stay open, since reading a long one's index costs as much as making a shard."""
    marks = tuple((status.st_size, status.st_mtime_ns) for status in map(Path.stat, bag_files(path)))
    return _opened(path, marks, threading.get_ident())


@lru_cache(4)
def _opened(path: Path, marks: object, thread: int) -> Container:
    with ExitStack() as stack, _as_input_error(path):
        container = Container(path, stack)
        weakref.finalize(container, stack.pop_all().close)
    return container
