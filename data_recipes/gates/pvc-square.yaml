# A square of PVC pipe with black elbows, on legs of the same pipe.
shape: rectangle
frame: pipe
opening: [1.2, 1.2]
border: 0.05
depth: 0.05
support: feet
color: whitesmoke
elbow_color: "#202020"
