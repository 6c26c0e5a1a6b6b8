"""From a path to the recordings in it."""

from pathlib import Path

from gateseg.core.errors import InputError
from gateseg.core.files import find_files
from gateseg.data.recordings.bags import Bag
from gateseg.data.recordings.base import Recording
from gateseg.data.recordings.stills import Images, Imported
from gateseg.data.recordings.videos import VIDEO_SUFFIXES, Video
from gateseg.data.store import MANIFEST
from gateseg.io.bags.containers import BAG_SUFFIXES, is_bag
from gateseg.io.images import IMAGE_SUFFIXES, PICTURE_SUFFIXES


def find_recordings(path: Path, topic: str | None = None) -> list[Recording]:
    """Return the one recording that a path is, or all those in a folder tree."""
    if is_bag(path):
        return [Bag.open(path, topic)]
    if not path.is_dir():
        return [Images(path) if path.suffix.lower() in IMAGE_SUFFIXES else Video(path)]
    if (path / MANIFEST).is_file() and any(path.glob("*.arrow")):
        return [Imported(path)]
    files = find_files(path, PICTURE_SUFFIXES | VIDEO_SUFFIXES | BAG_SUFFIXES)
    others = [file for file in files if file.suffix.lower() not in PICTURE_SUFFIXES]
    recordings: list[Recording] = [Images(path)] if len(others) < len(files) else []
    parts_of_bags = {folder for folder in {file.parent for file in others} if is_bag(folder)}
    for other in dict.fromkeys(file.parent if file.parent in parts_of_bags else file for file in others):
        recordings += find_recordings(other, topic)
    if not recordings:
        raise InputError(f"{path}: no images, videos or bags in this folder. Check the path.")
    return recordings
