"""Running a model file, on a CPU or a GPU. It never imports torch."""
