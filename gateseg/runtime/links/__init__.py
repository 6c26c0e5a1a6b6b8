"""Links to a flight controller. None of them can arm it or change its mode."""
