"""The flight loop, its failsafe and its links. It never imports torch."""
