"""Models, written with minigrad's public API only."""
