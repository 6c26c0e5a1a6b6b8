"""Datasets of a few given samples, and short training runs on them."""

from gateseg.data.store import Dataset, Manifest, Source, write_shard
from gateseg.training.arguments import parse_settings
from gateseg.training.fit import fit

SMALL = ["--data.workers=0", "--data.batch_size=4"]


def train(arguments):
    return fit(parse_settings(arguments))


def stored(folder, samples):
    shard = write_shard(folder / "a-00000.arrow", "a", samples)
    Manifest(sources={"a": Source(real=True)}, complete=True, shards=[shard]).save(folder)
    return Dataset(folder)
