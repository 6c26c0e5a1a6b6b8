"""`gateseg drone init`: an airframe and a drone file, from a pilot's figures and Betaflight's files."""
