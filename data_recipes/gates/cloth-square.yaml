# Banners between two posts, with a sagging top.
shape: rectangle
frame: cloth
opening: [1.5, 1.5]
border: 0.3
depth: 0.02
support: posts
leg_width: 0.04
sag: 0.08
color: firebrick
