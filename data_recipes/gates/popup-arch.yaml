# A cloth arch on the floor, with only a strap under its opening.
shape: arch
frame: cloth
opening: [2.2, 1.5]
border: [0.25, 0.25, 0.25, 0.01]
depth: 0.04
support: none
color: gold
