"""Other programs' files and streams: images, video, bags, labels and pose logs."""
