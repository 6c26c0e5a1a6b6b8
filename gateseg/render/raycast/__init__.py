"""The ray caster, which draws a `Scene` in milliseconds."""
