# Two square panels, one above the other.
shape: rectangle
frame: panel
opening: [1.5, 1.5]
border: 0.3
depth: 0.1
support: feet
rows: 2
color: indigo
