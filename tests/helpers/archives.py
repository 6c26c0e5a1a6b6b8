import tarfile


def unpack(archive, folder):
    """Write an archive's files into a folder, and return the folder."""
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return folder
