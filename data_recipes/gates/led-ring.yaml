# A hanging ring of LEDs, for tiny whoops.
shape: round
frame: pipe
opening: [0.5, 0.5]
border: 0.02
depth: 0.02
support: hanging
color: cyan
leds: strip
