# Three openings of foam-covered pipe, one above the other.
shape: rectangle
frame: pipe
opening: [1.0, 0.8]
border: 0.07
depth: 0.07
support: feet
rows: 3
color: dodgerblue
side_colors: [yellow, dodgerblue]
