# An octagon cut from a wide board, with LEDs around its opening, on a tripod.
shape: octagon
frame: panel
opening: [1.0, 1.0]
border: 0.4
depth: 0.02
support: tripod
leg_width: 0.04
color: dimgray
leds: dots
led_colors: [red, blue]
